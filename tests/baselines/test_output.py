import csv
import io
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from baselines.output.folder import publish
from baselines.output.sheets import file_names, latex, markdown, spreadsheet_csv
from features.tables import read_table


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text()
        for path in folder.rglob("*")
        if path.is_file() and path.name[0] != "."
    }


def test_a_new_run_replaces_its_own_files_and_no_others(tmp_path):
    folder = tmp_path / "run"
    publish({"run.json": b"1", "report.html": b"1", "tables/old.csv": b"1", "tables/edited.csv": b"1"}, folder)
    for name in ("report.html", "tables/edited.csv", "notes.txt", "metrics.csv"):
        (folder / name).write_text("mine")
    publish({"run.json": b"2", "report.html": b"2", "metrics.csv": b"2"}, folder)
    mine = ("report.kept-1.html", "metrics.kept-1.csv", "tables/edited.csv", "notes.txt")
    assert contents(folder) == dict.fromkeys(("run.json", "report.html", "metrics.csv"), "2") | dict.fromkeys(
        mine, "mine"
    )


@pytest.mark.parametrize("step", ["replace", "unlink", "rename"])
@pytest.mark.parametrize("failing_call", range(4))
@pytest.mark.parametrize("exists", [False, True])
def test_a_failure_at_any_step_never_leaves_a_mixed_run(tmp_path, monkeypatch, step, failing_call, exists):
    folder, names = tmp_path / "run", ("run.json", "a", "b/c")
    if exists:
        publish(dict.fromkeys(names, b"old"), folder)
    original, calls = getattr(Path, step), []

    def failing(*arguments, **options):
        calls.append(arguments)
        if len(calls) == failing_call + 1:
            raise OSError(28, "No space left on device")
        return original(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, step, failing)
        try:
            publish(dict.fromkeys(names, b"new"), folder)
        except OSError:
            assert not (folder / "run.json").exists() or contents(folder) == dict.fromkeys(names, "old")
    publish(dict.fromkeys(names, b"next"), folder)
    assert contents(folder) == dict.fromkeys(names, "next")
    assert not list(tmp_path.rglob(".unfinished-*"))


@given(st.text('=+-@a1",', min_size=1, max_size=5))
def test_a_formula_stays_text_and_reads_back_as_it_was(tmp_path, text):
    content = spreadsheet_csv(pd.DataFrame({"id": [text], text + "x": [-1.5]}))
    header, row = csv.reader(io.StringIO(content.decode()))
    assert header[1][0] not in "=+-@" and row[0][0] not in "=+-@" and row[1] == "-1.5"
    (tmp_path / "t.csv").write_bytes(content)
    assert read_table(tmp_path / "t.csv").frame.to_dict("list") == {"id": [text], text + "x": ["-1.5"]}


def test_markup_is_escaped_in_paper_tables():
    table = pd.DataFrame({"a_b": ["<i>|50% & \\x"]})
    assert markdown(table).splitlines()[2] == r"| \<i\>\|50% \& \\x |"
    assert r"\textless{}i\textgreater{}\textbar{}50\% \& \textbackslash{}x" in latex(table)


def test_file_names_stay_in_their_folder_and_apart():
    assert list(file_names(["../a", "a", "A", "c:\\d", ".."]).values()) == ["a", "a_", "A__", "c-d", "unnamed"]
