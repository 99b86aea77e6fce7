"""Fitted estimators as bytes that can be loaded without running any code from them."""

import zipfile
from typing import Any

from features.errors import InputError, few

# Part of the saved format: renaming one of these, or an attribute of one, needs a migration.
TRUSTED = [
    "baselines.models.boosters.LightGBMHead",
    "baselines.models.boosters.XGBoostHead",
    "baselines.models.calibration.Affine",
    "baselines.models.ensembles.GeometricMean",
    "baselines.models.fusion.BlockScaler",
    "baselines.models.kernel.KernelHead",
    "baselines.models.logistic.LogisticHead",
    "baselines.models.novelty.Novelty",
    "features.blocks.Block",
]


def dump_estimator(estimator: object) -> bytes:
    import skops.io  # It imports all of scikit-learn, which a cached run can do without.

    return skops.io.dumps(estimator)


def load_estimator(content: bytes, origin: str) -> Any:
    import skops.io

    try:
        if foreign := set(skops.io.get_untrusted_types(data=content)) - set(TRUSTED):
            raise InputError(
                f"{origin} holds code that dermprobe does not write ({few(sorted(foreign))}), so it is refused."
            )
        return skops.io.loads(content, trusted=TRUSTED)
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{origin} is damaged, or is not a dermprobe model. Copy it again from the run.") from error
