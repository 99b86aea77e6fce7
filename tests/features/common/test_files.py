import errno
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import dermprobe
from dermprobe.features.common import files
from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(os.name == "nt", reason="flock is Unix's")
NO_FLOCK = "import fcntl\ndef refuse(*_): raise OSError({}, 'no flock')\nfcntl.flock = refuse"


@contextmanager
def holder(manager, first=""):
    """Another process, inside `with manager` until it is killed at the end of this block."""
    code = f"{first}\nfrom dermprobe.features.common.files import *\n"
    code += f"with {manager} as held: print(held, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as other:
        try:
            yield other.stdout.readline().strip()
        finally:
            other.kill()


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def no_flock(request, monkeypatch):
    """Takes flock from this process, and gives the code that takes it from another."""
    monkeypatch.setattr("fcntl.flock", None)
    exec(code := NO_FLOCK.format(request.param), {})
    return code


def test_without_flock_a_lock_keeps_others_out_until_its_holder_is_killed(no_flock):
    with holder("lock('file')", no_flock), pytest.raises(TimeoutError):
        files.lock("file", blocking=False)
    with files.lock("file"):
        pass


def test_without_flock_a_scratch_folder_is_cleared_only_once_its_process_is_dead(tmp_path, no_flock):
    with holder("scratch_folder(Path('.'))", no_flock) as theirs, files.scratch_folder(tmp_path):
        assert Path(theirs).is_dir()
    with files.scratch_folder(tmp_path):
        assert not Path(theirs).exists()
    assert list(tmp_path.iterdir()) == []


def test_prune_removes_another_machines_scratch_once_it_has_been_silent_for_an_hour(tmp_path):
    def prune_after_two_hours(folder, wait):
        then = time.time() - 7200
        for path in [folder, *folder.iterdir()]:
            os.utime(path, (then, then))
        time.sleep(wait)
        dermprobe.cache("prune", cache=tmp_path / "cache")

    elsewhere = (
        "import platform, filelock, functools\nplatform.node = lambda: 'elsewhere'\n"
        "filelock.SoftFileLease = functools.partial(filelock.SoftFileLease, heartbeat_interval=0.05)"
    )
    with holder("scratch_folder(Path('cache'))", elsewhere) as theirs:
        prune_after_two_hours(Path(theirs), wait=1)
        assert Path(theirs).is_dir()
    prune_after_two_hours(Path(theirs), wait=0)
    assert list((tmp_path / "cache").iterdir()) == []
