"""Everything that needs torch. It runs in a process of its own, started by `features.worker`."""
