"""The same as `dermprobe run`."""

import sys

from dermprobe.baselines.commands.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
