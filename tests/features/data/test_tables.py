import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.tables import numbers, parse
from dermprobe.features.data.tables.table import read_table

CLEAN = "image,label,size\n007,NV,1.5\nNA,MEL,2\n7,NV,\n"


def read(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / name, ["image", "label"])


def assert_clean(table):
    assert list(table["image"]) == ["007", "NA", "7"]
    assert list(parse.labels(table, "label")) == ["NV", "MEL", "NV"]
    np.testing.assert_array_equal(numbers.floats(table, "size"), [1.5, 2, np.nan])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        f"```csv\n{CLEAN}```\n",
        CLEAN.replace("size\n", "size\n,-,(mm)\n") + "Total,,3.5\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our study, second export,\n,,\n" + CLEAN,
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", " ,\u00a0"),
        CLEAN.replace("image,label", "IMAGE,Label").replace("7,NV,\n", "7,nv.,n/a\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("MEL", "MEL\0\u200b").replace("1.5", "１．５").replace("NV,\n", "ＮＶ,\n"),
        CLEAN.replace("NA,", "image,label,size\nNA,"),
    ],
)
def test_ways_of_saving_give_the_clean_table(tmp_path, text):
    assert_clean(read(tmp_path, text))


def test_excel_and_parquet_give_the_clean_table(tmp_path):
    frame = pd.DataFrame({"image": ["007", "NA", "7"], "label": ["NV", "MEL", "NV"], "size": [1.5, 2, None]})
    frame.to_excel(tmp_path / "t.xlsx", index=False, startrow=2, startcol=1)
    frame.set_index("image").to_parquet(tmp_path / "t.parquet")
    assert_clean(read_table(tmp_path / "t.xlsx"))
    assert_clean(read_table(tmp_path / "t.parquet"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("image,label,size\n", "no rows"),
        (b"\x81\x8d\x90" + CLEAN.encode(), "neither Unicode nor"),
        (CLEAN.replace("1.5", "1,5"), "row 2: there are more cells"),
        (CLEAN.replace("1.5", "big"), "row 2, column 'size': 'big' is not a number"),
        (CLEAN.replace("1.5", '"1,500"'), "decimal comma or a thousands separator"),
        (CLEAN.replace("MEL", '"MEL'), "never closed"),
        (CLEAN.replace("label", "Size"), "more than one column named 'size'"),
        (CLEAN.replace("size", "width"), "no column 'size'"),
    ],
)
def test_what_cannot_be_read_says_why(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        numbers.floats(read(tmp_path, text), "size")


def test_one_typo_does_not_turn_numbers_into_categories(tmp_path):
    with pytest.raises(InputError, match="'5o' is not a number"):
        numbers.numbers_or_categories(read(tmp_path, "image,age\na,40\nb,5o\nc,60\n"), "age")


words = st.text('abZ07é,;."|=', min_size=1, max_size=6)


@given(st.lists(st.tuples(words, words, words), min_size=1, max_size=8), st.sampled_from(",;\t"))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path, rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("image", "label", "note"), *rows])
    assert read(tmp_path, text.getvalue()).frame.to_numpy().tolist() == [list(row) for row in rows]
