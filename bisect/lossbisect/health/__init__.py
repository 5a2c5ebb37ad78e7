"""Verdicts: from a probe's signals, from a log, or from a saved checkpoint."""
