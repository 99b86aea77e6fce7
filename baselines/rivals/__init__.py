"""Other models' predictions: reading them, scoring them by their own rules, and ensembling them."""
