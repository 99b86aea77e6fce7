"""Runs a generator from `features.inference` in a process of its own.

That keeps torch out of the main process: cached runs start quickly, its memory is returned when extraction ends, and
it never shares a process with LightGBM, which crashes on macOS.
"""

import importlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from features.errors import InputError

GRACE_SECONDS = 10


def in_worker(module: str, function: str, *arguments: object) -> Iterator[Any]:
    """Yields what `features.inference.<module>.<function>(*arguments)` yields."""
    # -P and the path: a `features` in the user's working folder must not stand in for this one.
    search_path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": search_path, "HF_HUB_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, "-P", "-m", "features.worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError), process.stdin:
                pickle.dump((module, function, arguments), process.stdin)
            while (event := pickle.load(process.stdout)) is not None:
                if isinstance(event, Exception):
                    raise event
                yield event
        except EOFError:
            raise ChildProcessError(
                f"The extraction process ended with status {process.wait()}. Finished vectors are kept. "
                "If no error is shown above, it most likely ran out of memory."
            ) from None
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            process.kill()


def _serve() -> None:
    # Libraries print, so results get a private copy of standard output.
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # The main process decides what Ctrl-C means. Its SIGTERM unwinds the job, which saves what is finished.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    def send(event: object) -> None:
        pickle.dump(event, results)
        results.flush()

    module, function, arguments = pickle.load(sys.stdin.buffer)
    outcome: Exception | None = None
    try:
        with closing(getattr(importlib.import_module(f"features.inference.{module}"), function)(*arguments)) as events:
            for event in events:
                send(event)
    except (InputError, OSError) as error:
        outcome = error
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(BrokenPipeError):
        send(outcome)


if __name__ == "__main__":
    _serve()
