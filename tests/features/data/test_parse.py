"""Cells mean what the typist meant."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dermprobe.features.common.errors import InputError
from dermprobe.features.data.positive import positive_last
from dermprobe.features.data.tables import numbers, parse
from dermprobe.features.data.tables.table import Table

NAN = np.nan


def column(text):
    return Table(Path("t.csv"), pd.DataFrame({"x": text.split("¦")}, dtype="str"))


def listed(values):
    return "¦".join(values.fillna("∅"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1¦1.0¦1,00¦01", "1¦1¦1¦01"),
        ("P1¦unknown¦N/A¦NA¦-¦?¦#N/A¦-1¦none¦p1", "P1¦∅¦∅¦∅¦∅¦∅¦∅¦∅¦∅¦P1"),
        ("AB¦NA¦JK¦n/a", "AB¦NA¦JK¦∅"),
        ("1-12¦11-2¦9007199254740993", "1-12¦11-2¦9007199254740993"),
    ],
)
def test_ids(typed, meant):
    assert listed(parse.ids(column(typed), "x")) == meant


def test_an_id_that_a_spreadsheet_rounded_is_refused():
    with pytest.raises(InputError, match="lost its last digits"):
        parse.ids(column("1.23457E+15¦1.23457E+15"), "x")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("blue nevus¦blue nevus¦Blue-Naevus¦blue_nevus.¦bluenévus", "¦".join(["blue nevus"] * 5)),
        ("nevus¦nevus¦Naevi¦melanoma¦melanoma¦melanomas", "nevus¦nevus¦nevus¦melanoma¦melanoma¦melanoma"),
        ("+¦-¦–¦", "+¦-¦-¦∅"),
        ("mel¦-¦-1¦#DIV/0!", "mel¦∅¦∅¦∅"),
        ("-1¦1¦1.0", "-1¦1¦1"),
        ("0¦1¦-1", "0¦1¦∅"),
        ("yes¦yes¦Y¦TRUE¦1¦no¦no¦n", "yes¦yes¦yes¦yes¦yes¦no¦no¦no"),
        ("HER2+¦HER2-¦1-2¦12", "HER2+¦HER2-¦1-2¦12"),
        ("['Eczema']¦Eczema¦[]", "Eczema¦Eczema¦∅"),
    ],
)
def test_labels(typed, meant):
    assert listed(parse.labels(column(typed), "x")) == meant


@pytest.mark.parametrize("typed", ["a¦['a', 'b']", "mel¦nv¦mel|nv", "mel¦nv¦Mel, NV", "a;b¦b;c¦c;a", '{"choices": 1}'])
def test_lists_of_labels_are_refused(typed):
    table = column(typed)
    with pytest.raises(InputError, match="column 'x'.*holds several labels"):
        parse.refuse_lists(table, "x", parse.labels(table, "x"))


def test_a_comma_or_a_slash_within_a_name_is_no_list():
    table = column("Melanoma¦Melanoma, NOS¦Nevus¦Nevus, NOS¦AK/Bowen¦+¦-")
    labels = parse.labels(table, "x")
    parse.refuse_lists(table, "x", labels)
    assert labels.nunique() == 7


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("45 y¦50 years¦61yrs¦>85¦90+¦70¦6 months", [45, 50, 61, 85, 90, 70, 0.5]),
        ("5 mm¦0,7 cm¦3mm", [5, 7, 3]),
        ("5mm¦<1 mm¦ca. 5 mm¦~4 mm", [5, 1, 5, 4]),
        ("70 kg¦80 kg¦#VALUE!", [70, 80, NAN]),
        ("-1¦2¦3¦-99", [NAN, 2, 3, NAN]),
        ("-1¦-2¦3", [-1, -2, 3]),
        ("45¦999¦60", [45, NAN, 60]),
        ("450¦999¦600", [450, 999, 600]),
        ("1e2¦2.5E-1", [100, 0.25]),
    ],
)
def test_measurements(typed, meant):
    np.testing.assert_allclose(numbers.numbers_or_categories(column(typed), "x"), meant)


@pytest.mark.parametrize(
    ("typed", "message"), [("5 mm¦6 mm¦3 y", "not a length"), ("5¦6¦1 cm", "most cells have none")]
)
def test_units_that_do_not_fit_are_refused(typed, message):
    with pytest.raises(InputError, match=message):
        numbers.numbers_or_categories(column(typed), "x")


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("<40¦40-60¦>60", "<40¦40-60¦>60"),
        ("1a¦2b¦1b", "1a¦2b¦1b"),
        ("+¦++¦-", "+¦++¦-"),
        ("M¦male¦male¦F", "male¦male¦male¦f"),
    ],
)
def test_categories(typed, meant):
    assert listed(numbers.numbers_or_categories(column(typed), "x")) == meant


@given(st.lists(st.integers(0, 150), min_size=1, max_size=9), st.sampled_from(["", " y", "mm", " Years", " %"]))
def test_a_unit_never_changes_a_number(values, unit):
    typed = "¦".join(f"{value}{unit}" for value in values)
    assert list(numbers.numbers_or_categories(column(typed), "x")) == values


PAIRS = (
    "benign:suspicious normal:abnormal 0:1 -1:1 -:+ no:yes nevus:melanoma naevus:BCC healthy:lesion control:eczema "
    "non-melanoma:melanoma not_cancer:cancer low_risk:high_risk nevus:atypical_nevus benign:not_benign BCC:melanoma "
    "unauffällig:bösartig benigno:maligno other:psoriasis Benign:Non-melanoma_skin_cancer no_referral:referral "
    "nodule:malignant False:True nonmalignant:malignant"
)


@pytest.mark.parametrize("pair", PAIRS.split())
@pytest.mark.parametrize("counts", [(1, 9), (9, 1)])
def test_the_positive_class_follows_its_name_and_not_its_rarity(pair, counts):
    assert positive_last(pd.Series(np.repeat(pair.split(":"), counts))) == tuple(pair.split(":"))
