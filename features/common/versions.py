"""Which code is installed. A result is reused only by the code that made it, so no one has to raise a version."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from dermprobe.features.common.checksums import name_of, sha256

ROOT = Path(__file__).parents[2]
EVERYTHING = (
    "features/**/*.py",
    "features/resources/**/*.*",
    "baselines/**/*.py",
    "baselines/report/templates/**/*.*",
)
LIBRARIES = (
    "numpy",
    "pandas",
    "scipy",
    "scikit-learn",
    "lightgbm",
    "xgboost",
    "matplotlib",
    "torch",
    "timm",
    "open_clip_torch",
    "openvino",
    "pillow",
)


@cache
def code_digest(*patterns: str) -> str:
    paths = {pattern: sorted(ROOT.glob(pattern)) for pattern in patterns}
    if unmatched := [pattern for pattern, found in paths.items() if not found]:
        raise FileNotFoundError(f"No source file matches {unmatched[0]}, so a change to it would go unnoticed.")
    return name_of([sha256(path.read_bytes()) for found in paths.values() for path in found])


@cache
def version_of(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def installation() -> dict[str, str]:
    """All that can shape a result. A build's suffix, as in torch's `+cpu`, is left out."""
    versions = {name: (version_of(name) or "").partition("+")[0] for name in LIBRARIES}
    return versions | {"dermprobe": code_digest(*EVERYTHING)}
