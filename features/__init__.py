"""From files to feature blocks. Nothing here imports `baselines`."""
