"""`dermprobe cache`: what the cache holds, and pruning it."""

import json
import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from dermprobe.baselines.commands.settings import settings_for
from dermprobe.baselines.report.terminal import print_table
from dermprobe.features.cache.store import ShardFolder, digests_in, verified
from dermprobe.features.common.errors import unknown
from dermprobe.features.common.files import PARTIAL, is_abandoned, prune_scratch
from dermprobe.features.data.pictures.containers import NAMES

ACTIONS = ("info", "prune")
OURS = "[0-9a-f]" * 32


def cache(action: str = "info", **options: Any) -> pd.DataFrame:
    """`prune` keeps only downloads and sound vectors: all else is soon computed again."""
    root = settings_for("cache", options).cache
    if action not in ACTIONS:
        raise unknown("action", action, ACTIONS)
    shard_folders = {ShardFolder(folder): _recipe(folder) for folder in sorted(root.glob(f"vectors/{OURS}"))}
    if action == "prune":
        _prune(root, shard_folders)
    rows = [
        (
            _describe(recipe),
            sum(len(digests_in(shard)) for shard in shard_folder.shards()),
            _megabytes(shard_folder.shards()),
        )
        for shard_folder, recipe in shard_folders.items()
        if shard_folder.shards()
    ]
    fits, engines = (list(root.glob(f"{folder}/{OURS}")) for folder in ("fits", "engines"))
    downloads = [path for path in root.glob("data/**/*") if path.is_file()]
    unpacked = list(root.glob(f"unpacked/{OURS}/[0-9]*"))
    if unpacked:
        rows.append(("unpacked pictures", len(unpacked), _megabytes(unpacked)))
    rows += [
        ("fitted folds", len(fits), _megabytes(fits)),
        ("compiled encoders", len(engines), _megabytes(engines)),
        ("downloaded and demo data", len(downloads), _megabytes(downloads)),
    ]
    return pd.DataFrame(rows, columns=["content", "entries", "megabytes"])


def _prune(root: Path, shard_folders: dict[ShardFolder, dict[str, Any]]) -> None:
    prune_scratch(root)
    unwanted = [path for folder in ("fits", "engines", "digests", "copies") for path in root.glob(f"{folder}/{OURS}")]
    for folder in root.glob(f"unpacked/{OURS}"):
        (folder / NAMES).unlink(missing_ok=True)  # First, so that a folder is never taken for whole once it is not.
        shutil.rmtree(folder)
    unwanted += filter(is_abandoned, root.rglob(f".{OURS}{PARTIAL}"))
    for shard_folder, recipe in shard_folders.items():
        for shard in shard_folder.shards():
            if verified(shard) and recipe.get("kind") == "map":
                unwanted.append(shard)
    for path in unwanted:
        path.unlink(missing_ok=True)


def _recipe(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / "recipe.json").read_bytes())
    except (OSError, ValueError):
        return {}


def _describe(recipe: dict[str, Any]) -> str:
    if not recipe:
        return "vectors of an unknown encoder"
    if recipe["kind"] == "traits":
        return "pictures' sizes, cameras and borders"
    kind = {"image": "vectors", "text": "prompts", "map": "image maps"}[recipe["kind"]]
    model = recipe.get("name") or recipe["architecture"] or recipe["library"]
    return f"{kind}: {model}, crop {recipe['crop']:g}, weights {recipe['weights'][0][:8]}"


def _megabytes(paths: list[Path]) -> float:
    return round(sum(path.stat().st_size for path in paths) / 1e6, 1)


def show(table: pd.DataFrame) -> None:
    print_table(table, "The cache")
