"""What MILK10k's labels teach, as features for other data."""
