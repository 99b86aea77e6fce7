"""Each format of table gives the same cells, and a small file cannot fill the memory."""

import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.tables.table import read_table
from dermprobe.features.encoders.imported import imported_vectors

ROWS = [["image", "label", "patient_id"], ["a.jpg", "bösartig", "7"], ["b.jpg", "nævus", ""], ["c.jpg", "nævus", "8"]]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])


def cells_of(path):
    table = read_table(path, ROWS[0])
    return [table.headers, *table.frame.to_numpy().tolist()]


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t"), ("utf-8-sig", ",")])
def test_excels_kinds_of_text(tmp_path, encoding, separator):
    FRAME.to_csv("t.txt", sep=separator, encoding=encoding, index=False)
    assert cells_of(tmp_path / "t.txt") == ROWS


@given(st.text("aeéñößÅøçЖ痣°µ", min_size=1, max_size=12), st.integers(1, 30))
def test_utf8_is_never_taken_for_windows_text(tmp_path, word, rows):
    (tmp_path / "t.csv").write_text("image,label\n" + f"a.jpg,{word}\n" * rows, "utf-8")
    assert set(read_table(tmp_path / "t.csv")["label"]) == {word}


@pytest.mark.parametrize(("name", "lines"), [("t.jsonl", True), ("t.json", False)])
def test_json(tmp_path, name, lines):
    FRAME.assign(patient_id=[7, None, 8]).to_json(name, orient="records", lines=lines)
    assert cells_of(tmp_path / name) == ROWS


def test_a_workbooks_notes_hidden_sheets_merged_cells_and_errors(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read this first"])
    book.active.append(["One row for each lesion"])
    for name, copies in (("hidden", 3), ("lesions", 1)):
        sheet = book.create_sheet(name)
        for row in [["Our study"], ROWS[0], *ROWS[1:] * copies]:
            sheet.append(row)
    book["hidden"].sheet_state = "hidden"
    sheet["C3"], sheet["C4"] = 7, "#N/A"
    sheet.merge_cells("B4:B5")
    sheet.merge_cells("A1:C1")
    book.save("t.xlsx")
    assert cells_of(tmp_path / "t.xlsx") == ROWS


def test_long_ids_beside_a_gap_in_parquet_and_hugging_faces_class_names(tmp_path):
    names = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["mel", "nv"]}}}})}
    columns = {"id": pa.array([2**60 + 1, None, 2**60 + 2]), "label": [1, 0, -1]}
    pq.write_table(pa.table(columns, metadata=names), "t.parquet")
    assert cells_of(tmp_path / "t.parquet")[1:] == [[str(2**60 + 1), "nv"], ["", "mel"], [str(2**60 + 2), "-1"]]


@pytest.mark.parametrize(
    "text",
    [
        "x/a.jpg 1\nx/b.jpg  0 \n",
        "my x/a 1.jpg 1\nmy x/b.jpg 0\n",
        "ISIC_01,1\nISIC_02,0\n",
        "Title\nx/a.jpg\t1\nx/b.jpg\t0\n",
    ],
)
def test_a_list_with_no_header_keeps_its_first_row(tmp_path, text):
    (tmp_path / "t.txt").write_text(text)
    assert list(read_table(tmp_path / "t.txt", ["0", "1"])["column 2"]) == ["1", "0"]


@pytest.mark.parametrize("notes", [('"big', "x", '"itchy'), ('"', '"', "x"), ('"big', "x", "x")])
def test_a_stray_quotation_mark_is_named_by_its_line(tmp_path, notes):
    (tmp_path / "t.csv").write_text(
        "image,label,note\n" + "".join(f"{n}.jpg,a,{note}\n" for n, note in enumerate(notes))
    )
    with pytest.raises(InputError, match="line 2: a quotation mark"):
        read_table(tmp_path / "t.csv")


def test_a_note_may_span_lines(tmp_path):
    (tmp_path / "t.csv").write_text('image,label,note\na.jpg,a,"red,\nand raised"\nb.jpg,b,\n')
    assert list(read_table(tmp_path / "t.csv")["note"]) == ["red, and raised", ""]


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save("t.xlsx")
    return "t.xlsx"


def padded_workbook():
    FRAME.to_excel("t.xlsx")
    with zipfile.ZipFile("t.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", bytes(300 << 20))
    return "t.xlsx"


def many_rows():
    pq.write_table(pa.table({"x": pa.nulls(30_000_000, pa.int8())}), "t.parquet")
    return "t.parquet"


def one_long_text():
    pq.write_table(pa.table({"x": pa.DictionaryArray.from_arrays([0] * 5000, ["x" * 10**6])}), "t.parquet")
    return "t.parquet"


@pytest.mark.parametrize("make", [far_cell, padded_workbook, many_rows, one_long_text])
def test_a_small_table_that_expands_is_refused(tmp_path, make):
    with pytest.raises(InputError, match="over the limit"):
        read_table(tmp_path / make())


def test_small_vectors_that_expand_are_refused(tmp_path):
    np.savez_compressed("v.npz", image=["a"], vectors=np.zeros((1, 70_000_000), np.float32))
    with pytest.raises(InputError, match="over the limit"):
        imported_vectors(tmp_path / "v.npz", pd.Series(["a"]))
