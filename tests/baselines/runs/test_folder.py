import csv
import io
import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermprobe.baselines.report.terminal import print_table
from dermprobe.baselines.runs.folder import publish
from dermprobe.baselines.runs.result import Result
from dermprobe.baselines.runs.sheets import file_names, latex, markdown, spreadsheet_csv
from dermprobe.features.data.tables.table import read_table


def contents(folder):
    return {
        path.relative_to(folder).as_posix(): path.read_text()
        for path in folder.rglob("*")
        if path.is_file() and path.name[0] != "." and path.relative_to(folder).parts[0] != "earlier"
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
    kept = {"run.json": "1", "tables/old.csv": "1", "report.html": "mine", "tables/edited.csv": "mine"}
    assert contents(folder / "earlier" / "1") == kept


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


@pytest.mark.parametrize("name", ["aux", "CON", "Nul", "prn", "com1", "LPT9", "com²", "aux.v2"])
def test_file_names_avoid_those_that_windows_reserves(name):
    stems = file_names([name, f"{name}+", f"{name}_", "auxiliary"])
    devices = {"aux", "con", "nul", "prn", "com1", "lpt9", "com²"}
    assert not {stem.partition(".")[0].lower() for stem in stems.values()} & devices
    assert len(set(stems.values())) == 4 and stems["auxiliary"] == "auxiliary"


@pytest.mark.parametrize("stem", ["aux", "aux+"])
def test_a_model_with_a_reserved_name_is_read_from_old_and_new_folders(stem):
    files = {"run.json": b"{}", "comparisons.csv": b"", "metrics.csv": b"model\naux\n"}
    files[f"predictions/{stem}.csv"] = b"lesion_id\n007\n"
    assert list(Result("run", files).predictions["aux"]["lesion_id"]) == ["007"]


def test_output_redirected_in_a_windows_encoding_keeps_its_signs(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print_table(pd.DataFrame({"Δ": ["−0.25"], "site": ["Łódź"]}), "Zürich, −1")
    words = sys.stdout.buffer.getvalue().decode("cp1252").replace("|", " ").split()
    assert {"Zürich,", "-1", "-0.25", r"\u0394", r"\u0141ód\u017a"} <= set(words)
