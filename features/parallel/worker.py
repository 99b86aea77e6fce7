"""A child process that runs calls, and ends when its parent does, however the parent ends.

Encoders and fits get separate ones. That keeps torch out of the main process: cached runs start quickly, its memory is
returned when extraction ends, and it never shares a process with LightGBM, which crashes on macOS. loky's workers
would not do: they outlive a killed parent, cannot each have their own GPU, and report nothing until a call ends.
"""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

import cloudpickle

import dermprobe

# What a call yields reaches the parent at once, so it can report progress. It may not yield None.
Call = Callable[[], Generator[Any, None, None]]
# How long a stopped call has to save what it has finished.
GRACE_SECONDS = 5
# Writing to a process that has ended raises BrokenPipeError, but on Windows a plain OSError with EINVAL.
DEAD_PIPE = OSError


class Worker:
    """The process starts with the first call, and serves later ones too."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = environment
        self.process: subprocess.Popen[bytes] | None = None
        self.stopped = False
        self.lock = threading.Lock()

    def run(self, call: Call) -> Iterator[Any]:
        with self.lock:
            if self.stopped:
                raise ChildProcessError("The run was stopped.")
            process = self.process = self.process or self._start()
            assert process.stdin and process.stdout
            with suppress(DEAD_PIPE):
                _send(cloudpickle.dumps(call), process.stdin)
        try:
            while (event := pickle.load(process.stdout)) is not None and not isinstance(event, Exception):
                yield event
        except (EOFError, pickle.UnpicklingError):
            raise ChildProcessError(
                f"A worker process ended with status {process.wait()}. Finished work is in the cache. "
                "If no error is shown above, it most likely ran out of memory: try fewer --workers."
            ) from None
        if event is not None:
            raise event

    def stop(self) -> None:
        """Tells the process to end, without waiting for it."""
        with self.lock:
            self.stopped = True
            if self.process and self.process.stdin:
                with suppress(DEAD_PIPE):
                    self.process.stdin.close()

    def close(self) -> None:
        self.stop()
        if self.process and self.process.stdout:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(GRACE_SECONDS)
            self.process.kill()
            self.process.wait()
            self.process.stdout.close()

    def _start(self) -> subprocess.Popen[bytes]:
        environment = {**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1", **self.environment}
        # The worker must find this copy of dermprobe, even if it is a clone that was never installed.
        search_path = [environment.get("PYTHONPATH"), str(Path(dermprobe.__file__).parents[1])]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, search_path))
        command = [sys.executable, "-P", "-u", "-m", __name__]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _listen(pipe: IO[bytes], requests: SimpleQueue[bytes], working: threading.Event) -> None:
    """The pipe closes when the parent closes it, or dies."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(pipe))
    if working.is_set():
        _thread.interrupt_main(signal.SIGTERM)
        time.sleep(GRACE_SECONDS)
    os._exit(0)


def _report_unless_exit(unraisable: Any) -> None:
    """SIGTERM may arrive in a C library's callback, which cannot raise. `_listen` then ends the process."""
    if unraisable.exc_type is not SystemExit:
        sys.__unraisablehook__(unraisable)


def _serve() -> None:
    # Libraries print, and on Windows some hang on a standard input that is being read, so both pipes are made private.
    calls, results = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # The parent decides what Ctrl-C means. SIGTERM unwinds the call, which saves what is finished.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    sys.unraisablehook = _report_unless_exit
    requests: SimpleQueue[bytes] = SimpleQueue()
    working = threading.Event()
    threading.Thread(target=_listen, args=(calls, requests, working), daemon=True).start()
    while request := requests.get():
        outcome = None
        working.set()
        try:
            with closing(pickle.loads(request)()) as events:
                for event in events:
                    _send(event, results)
        except Exception as error:
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
            outcome = error
        working.clear()
        _send(outcome, results)


if __name__ == "__main__":
    with suppress(DEAD_PIPE):
        _serve()
