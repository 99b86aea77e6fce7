"""From out-of-fold predictions to the tables and findings of a run."""
