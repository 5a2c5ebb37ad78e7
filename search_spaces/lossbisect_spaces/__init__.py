"""What a probe may change, and what trainers call it. Pure: no files, no processes, no torch."""
