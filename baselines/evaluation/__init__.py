"""From `Predictions` to `Results`."""
