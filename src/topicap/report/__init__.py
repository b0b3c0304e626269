"""What `results/` shows of the runs under `work/`."""
