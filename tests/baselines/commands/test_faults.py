"""After each kind of fault: finished work is kept, no process is left, and the next run gives the clean result."""

import json
import os
import random
import shutil
import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import pytest

import dermprobe
from dermprobe.baselines.runs.folder import whole_run
from dermprobe.features.cache.store import digests_in
from tests.helpers import ROOT, encoded, picture
from tests.processes import command, finished, marked, results_in, started, wait_until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it uses POSIX signals")
MANY = 4500
WATCHER = """
import sys
def note(event, arguments):
    reaches_out = event in ("socket.connect", "socket.sendto") and arguments[0].family.name != "AF_UNIX"
    if reaches_out or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        with open({log!r}, "a") as log:
            log.write(event)
        raise OSError(event)
sys.addaudithook(note)
with open({log!r}, "a") as log:
    log.write(".")
"""


@pytest.fixture(autouse=True)
def with_compiled_encoders(clean_run):
    """Compiling is tested elsewhere, and would take most of these tests' time."""
    shutil.copytree(clean_run.cache / "engines", "cache/engines")


@pytest.fixture(scope="module")
def many_images(tmp_path_factory, clean_run):
    """Enough for several shards: the folder, the options, and the vectors of an undisturbed extraction."""
    folder, pictures = tmp_path_factory.mktemp("many"), [encoded(picture(seed)) for seed in range(97)]
    (folder / "images").mkdir()
    for number in range(MANY):
        (folder / "images" / f"{number}.jpg").write_bytes(pictures[number % 97] + str(number).encode())
    options = {name: clean_run.options[name] for name in ("encoders", "device")}
    shutil.copytree(clean_run.cache / "engines", folder / "cache" / "engines")
    return folder / "images", options, dermprobe.embed(folder / "images", cache=folder / "cache", **options)


def shards():
    return set(Path("cache").glob("vectors/*/*.safetensors"))


def fits():
    return {path: path.stat().st_ino for path in Path("cache").glob("fits/[0-9a-f]*")}


def run_command(clean_run, **options):
    return command("run", clean_run.data, **{"out": "out", **clean_run.options, **options})


def assert_recovers(clean_run):
    """Returns how many images had to be embedded."""
    kept = fits()
    result = dermprobe.run(clean_run.data, out="out", **clean_run.options)
    assert results_in(result.folder) == clean_run.results
    assert kept.items() <= fits().items()
    assert not list(Path().rglob(".unfinished-*"))
    return result.record["embedded_images"]


def assert_only_the_rest_is_embedded(many_images):
    folder, options, expected = many_images
    kept = sum(len(digests_in(shard)) for shard in shards())
    vectors = dermprobe.embed(folder, **options)
    assert kept > 0 and vectors.attrs["embedded"] == MANY - kept
    pd.testing.assert_frame_equal(vectors, expected, check_exact=True)


def test_kills_at_random_moments_of_extraction(many_images):
    folder, options, _ = many_images
    moments = random.Random(0)
    for victim in ("the command as it starts a worker", "the command", "the worker", "both"):
        before = shards()
        if sum(len(digests_in(shard)) for shard in before) > MANY - 1100:  # Leave a whole shard's work to interrupt.
            before -= (lost := set(sorted(before)[1:]))
            list(map(os.remove, lost))
        with started(*command("embed", folder, **options)) as process:
            wait_until(lambda process=process: len(marked(process.mark)) > 1, every=0.05)
            workers = [own for own in marked(process.mark) if own.pid != process.pid]
            if "starts" not in victim:
                wait_until(lambda before=before: shards() - before)
            time.sleep(moments.uniform(0, 0.05))
            if victim == "both":
                os.killpg(process.pid, signal.SIGKILL)
            else:
                (workers[0] if victim == "the worker" else process).kill()
        assert process.returncode == (1 if victim == "the worker" else -signal.SIGKILL)
        assert "Traceback" not in process.printed and before <= shards()
    assert_only_the_rest_is_embedded(many_images)


def test_ctrl_c_during_extraction(many_images):
    folder, options, _ = many_images
    with started(*command("embed", folder, **options)) as process:
        wait_until(shards)
        os.killpg(process.pid, signal.SIGINT)  # A terminal sends it to the whole group.
    assert process.returncode == 130 and "Traceback" not in process.printed
    assert_only_the_rest_is_embedded(many_images)


def test_ctrl_c_and_a_kill_during_the_fits_and_a_kill_while_the_run_is_written(clean_run):
    shutil.copytree(clean_run.cache / "vectors", "cache/vectors")
    for send, number, status in ((os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGKILL, -signal.SIGKILL)):
        before = len(fits())
        with started(*run_command(clean_run, workers=2)) as process:
            wait_until(lambda before=before: len(fits()) > before)
            send(process.pid, number)
        assert process.returncode == status and "Traceback" not in process.printed
    with started(*run_command(clean_run)) as process:
        wait_until(lambda: list(Path().glob(".unfinished-*/run")) or Path("out").exists(), every=0)
        process.kill()
    assert not Path("out").exists() or results_in(Path("out")) == clean_run.results
    assert assert_recovers(clean_run) == 0


PUBLISHING = """
import itertools, pathlib
from dermprobe.baselines.runs.folder import publish
for number in itertools.count():
    names = ["run.json", *(f"part/{n}" for n in range(30))]
    publish(dict.fromkeys(names, str(number).encode()), pathlib.Path("out"))
    pathlib.Path("begun").touch()
"""


def test_kills_at_random_moments_of_writing_leave_one_run_whole():
    moments = random.Random(0)
    for _ in range(12):
        Path("begun").unlink(missing_ok=True)
        with started(sys.executable, "-c", PUBLISHING) as process:
            wait_until(Path("begun").exists)  # So each round also shows that the one before is repaired.
            time.sleep(moments.uniform(0, 0.02))
            process.kill()
        assert not list(Path("out").rglob("*.kept-*")) and len(list(Path().rglob(".unfinished-*/"))) <= 1
        whole = whole_run(Path("out"))
        assert [path.read_text() for path in whole.glob("part/[0-9]*")] == [(whole / "run.json").read_text()] * 30


def test_a_full_disk(clean_run):
    """A limit on file size makes writes fail part-way, as a full disk does: first a shard's, then a report's."""
    import resource

    for size, place in ((5_000, "vectors"), (100_000, ".unfinished-")):
        process = finished(
            *run_command(clean_run),
            preexec_fn=lambda size=size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
        )
        last = process.printed.splitlines()[-1]
        assert process.returncode == 1 and "Traceback" not in process.printed
        assert last.startswith("Error: ") and place in last
        assert not Path("out").exists() and not list(Path().rglob("*.partial"))
    assert fits() and assert_recovers(clean_run) == 0


def test_a_damaged_shard_and_a_damaged_fit(clean_run):
    shutil.copytree(clean_run.cache, "cache", dirs_exist_ok=True)
    (shard,) = (path for path in shards() if json.loads(path.with_name("recipe.json").read_text())["kind"] == "image")
    for path in (shard, min(fits())):
        content = path.read_bytes()
        path.write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    process = finished(*run_command(clean_run))
    record = json.loads(Path("out/run.json").read_text())
    assert "damaged" in process.printed and (record["embedded_images"], len(record["fitted_models"])) == (72, 1)
    assert results_in(Path("out")) == clean_run.results


def test_two_runs_at_once_on_one_cache_and_one_folder(clean_run):
    with ExitStack() as stack:
        processes = [stack.enter_context(started(*run_command(clean_run))) for _ in range(2)]
    assert [process.returncode for process in processes] == [0, 0]
    assert results_in(Path("out")) == clean_run.results
    assert dermprobe.run(clean_run.data, out="again", **clean_run.options).record["fitted_models"] == []
    assert results_in(Path("again")) == clean_run.results


def test_a_cold_run_on_a_read_only_folder_writes_nothing_there_and_opens_no_connection(clean_run, tmp_path):
    shutil.rmtree("cache")
    data = shutil.copytree(clean_run.data, tmp_path / "data")
    for path in (data, *data.rglob("*")):
        path.chmod(0o555)
    before = {path: path.stat().st_ctime_ns for path in (data, *data.rglob("*"))}
    # Root ignores permissions unless it gives that right up.
    humbled = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 and shutil.which("setpriv") else []
    Path("sitecustomize.py").write_text(WATCHER.format(log=str(tmp_path / "connections")))
    watched = {"PYTHONPATH": f"{tmp_path}{os.pathsep}{ROOT}", "CI": ""}  # OpenVINO's telemetry is off in CI anyway.
    process = finished(*humbled, *command("run", data, out="out", workers=2, **clean_run.options), environment=watched)
    assert process.returncode == 0
    # The pictures lie elsewhere, so the model's list of their paths differs, and its checksum with it.
    differing = {name for name, _ in results_in(Path("out")).items() ^ clean_run.results.items()}
    assert differing == {"model/lesions.parquet", "model/model.json"}
    assert {path: path.stat().st_ctime_ns for path in (data, *data.rglob("*"))} == before
    # A dot for each process that was watched: the command, and the workers for vectors, fits and maps.
    assert set(noted := Path("connections").read_text()) == {"."} and len(noted) >= 5
