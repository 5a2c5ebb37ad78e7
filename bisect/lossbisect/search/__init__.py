"""Choose the next probe. Nothing here starts a process or reads a file."""
