"""Everything that needs torch. It runs only in the workers of `dermprobe.features.parallel`."""
