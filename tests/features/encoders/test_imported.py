import numpy as np
import pandas as pd
import pytest

import dermprobe
from dermprobe.features.common.errors import InputError
from dermprobe.features.encoders.imported import imported_vectors

NAMES = pd.Series([f"a/{row}.jpg" for row in range(40)])
LABELS = np.arange(40) % 2
VECTORS = np.random.default_rng(0).normal(size=(40, 6)).astype(np.float32)
VECTORS[:, 2] = 0  # A unit that never fires is still part of the vector.


def test_one_array_for_each_name(tmp_path):
    np.savez("v.npz", **dict(zip(NAMES, VECTORS[:, None], strict=True)))
    np.testing.assert_array_equal(imported_vectors(tmp_path / "v.npz", NAMES), VECTORS)


@pytest.mark.parametrize("extra", [{"target": LABELS * 1.0}, {"sick": LABELS * 1.0}, {"soft_label": LABELS * 0.9}])
def test_a_label_beside_the_vectors_is_no_feature(tmp_path, extra):
    pd.DataFrame(VECTORS).add_prefix("f").assign(image=NAMES, **extra).to_parquet("v.parquet")
    np.savez("v.npz", image=list(NAMES), vectors=VECTORS, **{name: own[:, None] for name, own in extra.items()})
    for name in ("v.parquet", "v.npz"):
        np.testing.assert_array_equal(imported_vectors(tmp_path / name, NAMES), VECTORS)


def test_a_label_within_the_vectors_is_refused():
    pd.DataFrame({"image": NAMES, "label": LABELS}).to_csv("t.csv", index=False)
    np.savez("v.npz", image=list(NAMES), vectors=np.column_stack([VECTORS, LABELS]))
    with pytest.raises(InputError, match="number 7 of each vector is the label"):
        dermprobe.run("t.csv", encoders="v.npz")


def test_metadata_may_be_named_like_a_picture_or_a_concept():
    np.savez("v.npz", image=list(NAMES), vectors=VECTORS + LABELS[:, None] * VECTORS[0] / 2 * (VECTORS != 0))
    results = []
    for names in (["picture", "hair", "class"], ["a", "b", "c"]):
        facts = {name: np.array(list("xyz"))[np.arange(40) // (place + 2) % 3] for place, name in enumerate(names)}
        pd.DataFrame({"image": NAMES, "label": LABELS, **facts}).to_csv("t.csv", index=False)
        results.append(dermprobe.run("t.csv", encoders="v.npz", metadata=names, heads="kernel", resamples=100, folds=2))
    pd.testing.assert_frame_equal(*(result.predictions["final"] for result in results))
    assert len(results[0].tables["cohort"]) == len(results[1].tables["cohort"])
    assert len(results[0].explanation().feature_names) == 4
