import csv
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import dermprobe
from tests.helpers import clinic

HOSTILE = "<script>window.hacked = 1</script>"
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def hostile_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    table = clinic(folder, lesions=48, views=("clinical",))
    table["label"] = [(HOSTILE, "=1+1", "_$\\frac{$ 痣")[number % 3] for number in table.index]
    table["lesion_id"], table["site"] = "=" + table["lesion_id"], "=" + table["site"]
    table.loc[44:, "label"] = ""
    table.to_csv(folder / "table.csv", index=False)
    options = {"encoders": "none", "metadata": "age,site", "heads": "logistic,kernel", "folds": 2, "resamples": 100}
    return dermprobe.run(folder, out=folder / "run", cache=folder / "cache", **options).folder


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_pages_work_offline_in_a_browser_and_show_a_users_text_as_text(hostile_run):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page(
            viewport={"width": 380, "height": 800}
        )
        faults, requests = [], []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: requests.append(request.url))
        addresses = [(hostile_run / name).as_uri() for name in ("cases.html", "report.html")]
        for address in addresses:
            page.goto(address)
            assert HOSTILE in page.inner_text("main")
            assert page.evaluate("window.hacked") is None
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            assert page.evaluate("document.documentElement.scrollWidth") <= 380
        page.click("nav a[href='#models-section']")
        for descending in (False, True):
            page.click("#models th:nth-child(3)")
            shown = [float(text.split()[0]) for text in page.locator("#models td:nth-child(3)").all_inner_texts()]
            assert shown == sorted(shown, reverse=descending) and len(set(shown)) > 1
    assert faults == []
    assert [url for url in requests if not url.startswith("data:")] == addresses


def test_the_report_holds_no_id_and_no_patient_image(clinic_run):
    report, cases = ((clinic_run[2].folder / name).read_text() for name in ("report.html", "cases.html"))
    private = r"LES\d{3}|PAT\d{3}|shot\d{3}|image/jpeg"
    assert not re.search(private, report)
    assert re.search(private, cases) and "evidence for malignant" in cases


def test_no_sheet_holds_a_formula_and_submissions_keep_exact_ids(hostile_run):
    sheets = [path for path in hostile_run.rglob("*.csv") if path.name not in ("submission.csv", "decisions.csv")]
    cells = [cell for path in sheets for row in csv.reader(path.read_text().splitlines()) for cell in row]
    assert "'=1+1" in cells and "'=LES000" in cells
    assert not [cell for cell in cells if cell.startswith("=")]
    assert list(pd.read_csv(hostile_run / "submission.csv")["lesion_id"]) == [
        "=LES044",
        "=LES045",
        "=LES046",
        "=LES047",
    ]
