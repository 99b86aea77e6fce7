"""A real Dask scheduler and two worker processes, on loopback."""

import json
import shutil
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import psutil
import pytest

import dermprobe
from dermprobe.baselines.commands.cli import main
from dermprobe.features.parallel import cluster
from tests.helpers import flags
from tests.processes import command, marked, results_in, started, wait_until

distributed = pytest.importorskip("distributed")
DASK = (sys.executable, "-m", "dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def running(*command):
    with started(*command, cwd="elsewhere") as process:
        yield process
        process.kill()


@contextmanager
def dask_cluster(count):
    """Its address and its workers. They work in another folder, as they would on other machines."""
    Path("elsewhere").mkdir()
    note = Path("scheduler.json").absolute()
    with ExitStack() as stack:
        stack.enter_context(running(*DASK, "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", note))
        wait_until(lambda: note.exists() and note.read_text().endswith("}"))
        address = json.loads(note.read_text())["address"]
        worker = (*DASK, "worker", address, *LOOPBACK, "--nthreads", 1, "--no-nanny", "--local-directory", ".")
        workers = [stack.enter_context(running(*worker)) for _ in range(count)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(count)
        yield address, workers


def helpers_of(worker):
    return [
        own for own in psutil.Process(worker.pid).children() if "dermprobe.features.parallel.worker" in own.cmdline()
    ]


def test_a_cluster_gives_the_local_results_also_when_workers_are_killed(clean_run):
    def run(name):
        shutil.copytree(clean_run.cache / "engines", f"{name}-cache/engines")
        options = {"scheduler": address, "cache": f"{name}-cache", "out": name, **clean_run.options}
        return started(*command("run", clean_run.data, **options))

    with dask_cluster(2) as (address, workers):
        with run("calm") as process:
            wait_until(lambda: all(map(helpers_of, workers)), every=0.05)
        assert process.returncode == 0 and results_in(Path("calm")) == clean_run.results
        wait_until(lambda: not any(map(helpers_of, workers)), every=0.05)

        with run("troubled") as process:
            wait_until(lambda: helpers_of(workers[0]), every=0.05)
            workers[0].kill()  # It has a share of the images.
            wait_until(lambda: list(Path("troubled-cache").glob("fits/[0-9a-f]*")))
            for helper in helpers_of(workers[1]):  # As running out of memory would, in the middle of the fits.
                helper.kill()
            assert len(marked(process.mark)) == 1  # The command itself runs nothing.
        assert process.returncode == 0 and results_in(Path("troubled")) == clean_run.results


def test_a_worker_that_lacks_the_cache_or_has_other_code_is_refused(tmp_path, monkeypatch):
    with pytest.raises(dermprobe.InputError, match="does not see the cache"):
        cluster._Task("name", partial(print), {}, tmp_path / "absent")()
    task = cluster._Task("name", partial(print), {}, tmp_path)
    monkeypatch.setattr(cluster, "installation", lambda: task.expected | {"numpy": "1.0"})
    with pytest.raises(dermprobe.InputError, match="another version of numpy"):
        task()


def test_a_bad_address_is_a_clear_error(clean_run, capsys):
    assert main(["run", str(clean_run.data), "--scheduler", "nonsense://", *flags(clean_run.options)]) == 2
    assert "No Dask scheduler answers at nonsense://" in capsys.readouterr().err
