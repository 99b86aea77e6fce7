"""From `Features` to `Predictions`: folds, the plan of the sweep, and fitting."""
