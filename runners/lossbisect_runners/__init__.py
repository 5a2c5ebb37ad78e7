"""How a probe runs: here or on Slurm, warm or cold, always under a guard."""
