"""The folder that is put on the trainer's PYTHONPATH. It needs nothing else of lossbisect."""
