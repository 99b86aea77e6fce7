"""Writes and reads a run's folder. It computes nothing."""
