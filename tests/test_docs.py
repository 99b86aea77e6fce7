"""The examples in the README and the docs, run as they are written, on a made-up clinic with a tiny encoder."""

import re
import shlex

import numpy as np
import pytest

from dermprobe.baselines.commands import settings
from dermprobe.baselines.commands.cli import main
from tests.helpers import ROOT, clinic

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SPREADSHEET = {"image": "Photo", "label": "Histology", "patient_id": "Patient", "lesion_id": "Lesion"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    return [
        shlex.split(line, comments=True)[1:]
        for block in blocks(page, "bash")
        for line in block.splitlines()
        if line.startswith("dermprobe ")
    ]


@pytest.fixture
def small_presets(monkeypatch, tiny_encoder):
    for name in settings.PRESETS:
        monkeypatch.setitem(settings.PRESETS, name, settings.Preset((tiny_encoder,), (tiny_encoder,), ("kernel",)))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) or blocks(page, "python")], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, small_presets, shared_cache):
    table = clinic(tmp_path / "clinic")
    table[["image"]].assign(score=np.linspace(0, 1, len(table))).to_csv("clinic/their_model.csv", index=False)
    np.savez("clinic/my_vectors.npz", image=table["image"].to_numpy(str), vectors=np.eye(len(table)))
    table.rename(columns=SPREADSHEET).to_excel("clinic/lesions.xlsx", index=False)
    new = clinic(tmp_path / "new", lesions=4).drop(columns="label")
    new.rename(columns=SPREADSHEET).to_excel("new/lesions.xlsx", index=False)
    (tmp_path / "paper").mkdir()
    published = table[["image"]].assign(true_label=table["label"], probability=np.linspace(0, 1, len(table)))
    published.to_csv("paper/test.csv", index=False)
    (tmp_path / "cache").symlink_to(shared_cache)
    for arguments in commands(page):
        assert main(arguments) == 0, arguments
    exec("\n".join(blocks(page, "python")), {})


def test_the_bare_command_runs_the_demo_and_says_that_it_is_synthetic(tmp_path, small_presets, capsys):
    assert main(["run"]) == 0
    printed = capsys.readouterr().out
    assert "SYNTHETIC lesions" in printed and printed.rstrip().endswith("python run_all.py milk10k")
    for name in ("report.html", "cases.html", "run.json", "figures/roc.svg", "model/model.json", "SYNTHETIC.txt"):
        assert re.search(
            r'Synthetic data|"synthetic": true|synthetic lesions',
            (tmp_path / "reports" / "synthetic-demo" / name).read_text(),
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_option_is_in_the_reference():
    text = (ROOT / "docs" / "reference.md").read_text()
    assert [name for name in settings.Settings.model_fields if f"--{name}" not in text] == []
