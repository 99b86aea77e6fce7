"""Concept scores: MONET's, and estimates of them."""
