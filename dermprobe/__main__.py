"""`python -m dermprobe` is the same as `dermprobe`."""

import sys

from dermprobe.baselines.commands.cli import main

sys.exit(main())
