"""How much memory this job may use."""

import os
from contextlib import suppress
from pathlib import Path

ASSUMED_BYTES = 16 * 1024**3
OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUPS = Path("/sys/fs/cgroup")
# By the controller that a line of OWN_CGROUPS names: version 2 names none.
LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def memory_limit() -> int:
    """The machine's bytes, or fewer if a container or a cluster's scheduler limits our cgroup or one above it."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else ASSUMED_BYTES]
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controller, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in [group, *group.parents] if controller in LIMIT_FILES else []:
            with suppress(OSError, ValueError):  # It is hidden from a container, or says "max".
                limits.append(int((CGROUPS / controller / folder / LIMIT_FILES[controller]).read_text()))
    return min(limits)
