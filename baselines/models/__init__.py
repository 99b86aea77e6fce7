"""Heads, ensembles and decision rules. Each learns from the rows that it is given and from nothing else."""
