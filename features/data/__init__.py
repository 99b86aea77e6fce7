"""From files to a `Cohort`."""
