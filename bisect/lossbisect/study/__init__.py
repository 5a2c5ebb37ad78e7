"""A study: its folder, its probes as they run, and its result."""
