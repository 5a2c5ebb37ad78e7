"""Errors that are the input's or the machine's, and are shown without a traceback."""


class InputError(Exception):
    """The command, a file or an option cannot be used. The message says why, and what to do."""
