"""Run a shell script once, harmlessly, up to the command that trains."""
