"""From feature blocks to out-of-fold predictions."""
