"""Why the run broke: what was measured, and what is only suspected."""
