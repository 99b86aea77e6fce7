"""Times a command in a process of its own, start-up included, and watches its memory."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

COMMAND_LINE = ("-m", "dermprobe")
SAMPLE_SECONDS = 0.1


@dataclass(frozen=True)
class Timing:
    """`peak` is the most bytes resident at once, summed over the command's processes."""

    seconds: float
    peak: int = 0
    output: str = ""
    stopped: bool = False


@dataclass(frozen=True)
class Row:
    job: str
    ours: Timing
    against: str = ""
    theirs: Timing | None = None
    note: str = ""

    def __str__(self) -> str:
        compared = ratio = ""
        if self.theirs:
            bound = "over " * self.theirs.stopped
            compared = f"{self.against}: {bound}{_seconds(self.theirs)}"
            times = self.theirs.seconds / self.ours.seconds
            ratio = f"{bound}{times:.1f}× as fast" if times >= 1 else f"{1 / times:.1f}× as long"
        memory = f"{self.ours.peak / 1e9:.1f} GB" if self.ours.peak > 5e7 else ""
        return f"| {self.job} | {_seconds(self.ours)} | {memory} | {compared} | {ratio} | {self.note} |"


HEADER = "| Job | Time | Peak memory | Against | Ratio | Check |\n|---|---|---|---|---|---|"


def _seconds(timing: Timing) -> str:
    return f"{timing.seconds:,.{0 if timing.seconds >= 10 else 1 if timing.seconds >= 1 else 2}f} s"


def python(*arguments: object, limit: float = float("inf")) -> Timing:
    """It is stopped after `limit` seconds."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output)
        while process.poll() is None and time.perf_counter() - started < limit:
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, sum(own.memory_info().rss for own in [top, *top.children(recursive=True)]))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_SECONDS)
        seconds, stopped = time.perf_counter() - started, process.poll() is None
        if stopped:
            process.kill()
        elif process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)
        output.seek(0)
        return Timing(seconds, peak, output.read(), stopped)


def dermprobe(verb: str, *arguments: object, api: bool = False, **options: object) -> Timing:
    if api:
        words = {name: str(value) for name, value in options.items()}
        return python("-c", f"import dermprobe; dermprobe.{verb}(*{list(map(str, arguments))}, **{words})")
    flags = (f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items())
    return python(*COMMAND_LINE, verb, *arguments, *flags)
