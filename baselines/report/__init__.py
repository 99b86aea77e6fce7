"""Figures, tables and pages. Nothing here computes a result."""
