"""features/ and baselines/ install under the one name `dermprobe`."""

import configparser
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dermprobe.features.common.versions import code_digest
from tests.helpers import ROOT

SCRIPT = """
import baselines, dermprobe, features
from dermprobe.features.parallel.pool import Pool
from dermprobe.features.parallel.worker import Worker

with Pool([Worker({"PYTHONPATH": "."})]) as pool:
    print(baselines.NAME, *pool.spread([features.names]), dermprobe.KernelHead.__name__)
"""


def test_every_folder_of_the_source_is_packaged():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    folders = {
        path.parent.relative_to(ROOT) for top in ("features", "baselines") for path in (ROOT / top).rglob("*.py")
    }
    expected = {"dermprobe", *(".".join(("dermprobe", *folder.parts)) for folder in folders)}
    assert set(config["options"]["packages"].split()) == expected


def test_a_users_own_features_and_baselines_do_not_clash_with_ours():
    Path("features.py").write_text("def names():\n    yield 'theirs'\n")
    Path("baselines.py").write_text("NAME = 'mine'\n")
    Path("script.py").write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, "script.py"], env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert printed.split() == [b"mine", b"theirs", b"KernelHead"]


def test_a_cache_key_that_matches_no_source_is_an_error():
    with pytest.raises(FileNotFoundError, match="moved"):
        code_digest("baselines/models/*.py", "baselines/moved/*.py")
