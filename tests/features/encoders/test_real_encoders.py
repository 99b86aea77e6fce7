"""With the real default encoders, which are downloaded the first time, on real lesions."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw
from scipy.stats import spearmanr

import dermprobe
from dermprobe.baselines.report import cases
from tests.helpers import SHARED, needs_shared

pytestmark = needs_shared
SAMPLE = SHARED / "milk10k-sample"


def pen_marks(seed, degrees=40):
    """A mask of four thick strokes about the lesion, as a clinician marks a biopsy site."""
    random, mask = np.random.default_rng(seed), Image.new("L", (600, 450))
    for angle in random.uniform(0, 90) + np.arange(4) * 90:
        ImageDraw.Draw(mask).arc((195, 120, 405, 330), angle, angle + degrees, fill=220, width=26)
    return mask


@pytest.fixture(scope="module")
def marked_run(tmp_path_factory):
    """The label is arbitrary, so the marks are all that tells the classes apart."""
    folder, maps = tmp_path_factory.mktemp("marked"), {}
    rows = pd.read_csv(SAMPLE / "MILK10k_Training_Metadata.csv").query("image_type == 'dermoscopic'").head(120)
    for number, (lesion, name) in enumerate(rows[["lesion_id", "isic_id"]].to_numpy()):
        with Image.open(SAMPLE / "MILK10k_Training_Input" / lesion / f"{name}.jpg") as image:
            label = "marked" if number % 3 == 0 else "clean"
            if label == "marked":
                image.paste((80, 40, 120), mask=pen_marks(number))
            (folder / "data" / label).mkdir(parents=True, exist_ok=True)
            image.save(folder / "data" / label / f"{number}.jpg", quality=92)

    def recording(picture, size, original=cases.evidence_map):
        maps[picture.path] = original(picture, size)
        return maps[picture.path]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cases, "evidence_map", recording)
        result = dermprobe.run(
            folder / "data", out=folder / "run", cache=folder / "cache", heads="kernel,logistic", resamples=100
        )
    return folder, rows, result, maps


def test_the_data_audit_names_skin_markings(marked_run):
    strongest = marked_run[2].tables["data-audit"].iloc[0]
    assert list(strongest[:4]) == ["marked", "skin markings (estimate)", "artefact", "more"]


def test_the_image_map_lights_up_the_marks(marked_run):
    marked = {path: evidence for path, evidence in marked_run[3].items() if "/marked/" in path}
    assert len(marked) >= 2
    for path, evidence in marked.items():
        seed = int(path.rpartition("/")[2][:-4])
        evidence = evidence if marked_run[2].decisions.at[f"marked/{seed}", "marked"] > 0.5 else -evidence
        ink, ring = (np.asarray(pen_marks(seed, degrees).resize(evidence.shape[::-1])) > 100 for degrees in (40, 90))
        # The gaps in the ring are as central as the strokes, so the pooling's own bias cannot pass this.
        assert evidence[ink].mean() > 1.5 * evidence[ring & ~ink].mean()
        assert evidence[ink].mean() > 5 * np.abs(evidence[~ink]).mean()


def test_the_estimates_still_fit_the_encoders(marked_run):
    """These lesions were among those fitted, so this only shows that the stored map has not gone stale."""
    folder, rows, *_ = marked_run
    estimates = dermprobe.embed(folder / "data", cache=folder / "cache")["concepts.estimated"]
    clean = [number for number in range(len(rows)) if number % 3]
    for concept, scores in estimates.loc[[f"clean/{number}.jpg" for number in clean]].items():
        assert spearmanr(scores, rows[f"MONET_{concept}"].iloc[clean]).statistic > 0.75
