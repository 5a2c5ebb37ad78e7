"""Turn the file that a user has into a command."""
