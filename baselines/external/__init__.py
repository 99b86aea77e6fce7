"""From other models' files to the same `Predictions` that ours give."""
