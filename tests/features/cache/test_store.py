import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermprobe.features.cache import store
from dermprobe.features.cache.store import Store
from dermprobe.features.common.checksums import read_with_checksum, sha256, write_with_checksum
from dermprobe.features.common.files import atomic_file, scratch_folder, write_atomically

DIGESTS = [sha256(bytes([number])) for number in range(6)]
VECTORS = np.arange(18, dtype=np.float32).reshape(6, 3)


def test_entries_come_back_under_their_own_digests_and_recipe(tmp_path):
    shard_folder = Store(tmp_path).shard_folder({"crop": 1})
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda rows: shard_folder.put(DIGESTS[rows], {"part": VECTORS[rows]}),
                [slice(0, 4), slice(2, 5), slice(0, 4)],
            )
        )
    assert {digest: list(parts["part"]) for digest, parts in shard_folder.get(DIGESTS[3:]).items()} == {
        DIGESTS[3]: [9, 10, 11],
        DIGESTS[4]: [12, 13, 14],
    }
    assert shard_folder.lacking(DIGESTS) == {DIGESTS[5]}
    assert Store(tmp_path).shard_folder({"crop": 0.5}).lacking(DIGESTS) == set(DIGESTS)


@given(st.floats(0, 0.999), st.booleans())
def test_damage_anywhere_in_a_shard_never_gives_a_wrong_vector(tmp_path_factory, where, cut):
    shard_folder = Store(tmp_path_factory.mktemp("cache")).shard_folder({})
    shard_folder.put(DIGESTS, {"part": VECTORS})
    content = bytearray(shard_folder.shards()[0].read_bytes())
    content[int(where * len(content))] ^= 1
    shard_folder.shards()[0].write_bytes(content[: int(where * len(content))] if cut else content)
    assert shard_folder.lacking(DIGESTS) == set(DIGESTS)


def test_a_remembered_digest_follows_an_edit_that_keeps_size_and_date(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "SETTLED_SECONDS", -1)
    path, cache = tmp_path / "large", Store(tmp_path / "cache")
    path.write_bytes(b"a" * 600_000)
    before = path.stat()
    assert cache.digest(path) == cache.digest(path) == hashlib.sha256(b"a" * 600_000).hexdigest()
    assert len(list((cache.root / "digests").iterdir())) == 1
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(b"b" * 600_000)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert cache.digest(path) == hashlib.sha256(b"b" * 600_000).hexdigest()


def test_a_damaged_sealed_file_is_a_miss(tmp_path):
    write_with_checksum(tmp_path / "fit", b"content")
    assert read_with_checksum(tmp_path / "fit") == b"content"
    (tmp_path / "fit").write_bytes((tmp_path / "fit").read_bytes()[:-1])
    assert read_with_checksum(tmp_path / "fit") is None


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path):
    write_atomically(tmp_path / "file", b"old")
    with pytest.raises(OSError, match="No space.*file"), atomic_file(tmp_path / "file") as file:
        file.write(b"part")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_scratch_folder_is_cleared_only_once_its_process_is_dead(tmp_path):
    holding = (
        "from dermprobe.features.common.files import *\n"
        "with scratch_folder(Path('.')) as folder: print(folder, flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", holding], **pipes) as other:
        theirs = Path(other.stdout.readline().strip())
        with scratch_folder(tmp_path) as first, scratch_folder(tmp_path):
            assert theirs.is_dir() and first.is_dir()
        other.kill()
    with scratch_folder(tmp_path):
        assert not theirs.exists()
    assert list(tmp_path.iterdir()) == []
