"""Runs the real command in processes that a test can watch and kill."""

import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, suppress

import psutil

from tests.helpers import ROOT, flags

MAIN = "import sys; from dermprobe.baselines.commands.cli import main; sys.exit(main())"
PATIENCE_SECONDS = 180


def wait_until(condition, every=0.005):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(every)


def marked(mark):
    """Processes are told by their environment, which finds orphans too."""
    return [own for own in psutil.process_iter(["environ"]) if (own.info["environ"] or {}).get("TEST_MARK") == mark]


@contextmanager
def started(*command, environment=None, **options):
    """On leaving, it must have ended, and no process that it started may stay behind."""
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    mark = uuid.uuid4().hex
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TEST_MARK": mark} | (environment or {})
    with open(f"{mark}.log", "w+") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=log, stderr=log, env=environment, start_new_session=True, **options
        )
        try:
            process.mark = mark
            yield process
            process.wait(PATIENCE_SECONDS)
            if process.returncode < 0:  # It could not end its children, so they have to notice by themselves.
                wait_until(lambda: not marked(mark), every=0.1)
            assert marked(mark) == []
        finally:
            for left in marked(mark):
                with suppress(psutil.NoSuchProcess):
                    left.kill()
            process.wait()
            log.seek(0)
            process.printed = log.read()
            print(process.printed)


def command(verb, data, **options):
    return [sys.executable, "-c", MAIN, verb, data, *flags(options)]


def finished(*command, **options):
    with started(*command, **options) as process:
        pass
    return process


def results_in(folder):
    """Every file that must not depend on how a run was carried out."""
    files = [
        path for path in folder.rglob("*") if path.is_file() and path.name not in ("run.json", ".written", ".lock")
    ]
    return {path.relative_to(folder).as_posix(): hash(path.read_bytes()) for path in files}
