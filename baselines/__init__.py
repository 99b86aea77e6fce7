"""From feature blocks to results."""
