"""The steps from a data folder to a `Cohort`, which all layouts share."""
