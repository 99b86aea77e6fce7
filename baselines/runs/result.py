"""A run's folder, read back: what `run`, `evaluate` and `compare` return."""

import io
import json
from collections.abc import Mapping
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from dermprobe.baselines.runs.folder import MANIFEST, whole_run
from dermprobe.baselines.runs.notebook import SavedFigure, first_screen
from dermprobe.baselines.runs.sheets import RESERVED_MARK, file_names, read_sheet
from dermprobe.features.common.errors import InputError, unknown

SHAP_INPUTS = "shap/inputs.parquet"
READ = (
    MANIFEST,
    "metrics.csv",
    "comparisons.csv",
    "predictions/*.csv",
    "tables/*.csv",
    "shap/*.parquet",
    "decisions.csv",
    "report.html",
    "figures/*.svg",
)


class Result:
    """It keeps its own copy of the tables, so a later run in the same folder does not change it."""

    def __init__(self, folder: str | Path, files: Mapping[str, bytes] | None = None) -> None:
        self.folder = Path(folder).expanduser()
        if files is None:
            self.folder = whole_run(self.folder)
            paths = (path for pattern in READ for path in self.folder.glob(pattern))
            files = {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in paths}
        self._files = {name: files[name] for name in files if any(fnmatch(name, pattern) for pattern in READ)}
        if lacking := [name for name in READ[:3] if name not in files]:
            raise InputError(f"{self.folder} is not the whole folder of a run: it has no {lacking[0]}.")

    @cached_property
    def record(self) -> dict[str, Any]:
        """`run.json`."""
        return json.loads(self._files[MANIFEST])

    @property
    def metrics(self) -> pd.DataFrame:
        """The rows of `metrics.csv`."""
        return read_sheet(self._files["metrics.csv"], text=range(4))

    @cached_property
    def lead(self) -> str:
        """The model that the others are compared with."""
        return self.metrics["model"].iloc[0]

    @property
    def comparisons(self) -> pd.DataFrame:
        """The lead model's paired difference from each other model."""
        return read_sheet(self._files["comparisons.csv"], text=range(2))

    @cached_property
    def predictions(self) -> dict[str, pd.DataFrame]:
        """Each model's out-of-fold probabilities."""
        return {model: self.predictions_of(model) for model in self._by_model("predictions/{}.csv")}

    def predictions_of(self, model: str) -> pd.DataFrame:
        sheets = self._by_model("predictions/{}.csv")
        if model not in sheets:
            raise InputError(f"{self.folder} has no predictions of {model}. Copy the whole run folder.")
        return read_sheet(sheets[model], text=(0, 1, 3))

    @property
    def decisions(self) -> pd.DataFrame:
        """By lesion, the lead model's out-of-fold score for each class: above 0.5 for yes."""
        if "decisions.csv" not in self._files:
            raise InputError(f"{self.folder} has no decisions.csv. Copy the whole run folder.")
        table = pd.read_csv(io.BytesIO(self._files["decisions.csv"]), dtype={"lesion_id": "str"}, na_filter=False)
        return table.set_index("lesion_id")

    @property
    def figures(self) -> dict[str, SavedFigure]:
        """The report's figures. Each shows itself in a notebook, and has its file's content as `svg`."""
        files = {Path(name).stem: svg for name, svg in self._files.items() if name.startswith("figures/")}
        return {name: SavedFigure(name, files[name]) for name in sorted(files)}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables, as text."""
        return {Path(name).stem: read_sheet(sheet) for name, sheet in self._files.items() if name.startswith("tables/")}

    def explanation(self, model: str = "final") -> Any:
        """Held-out SHAP values as a `shap.Explanation` (lesions, inputs, classes), for that library's plots."""
        import shap  # It takes seconds to import.

        explained = self._by_model("shap/{}.parquet")
        if model not in explained:
            raise unknown("explained model", model, explained or ["none"])
        table = pd.read_parquet(io.BytesIO(explained[model]))
        classes, feature_groups = list(table["explained_class"].unique()), list(table.columns[3:])
        values = table.iloc[:, 2:].to_numpy().reshape(-1, len(classes), 1 + len(feature_groups)).transpose(0, 2, 1)
        data = None
        if SHAP_INPUTS in self._files:
            inputs = pd.read_parquet(io.BytesIO(self._files[SHAP_INPUTS]))
            data = inputs.select_dtypes(float).reindex(columns=feature_groups).to_numpy(float)
        return shap.Explanation(values[:, 1:], values[:, 0], data, feature_names=feature_groups, output_names=classes)

    def _by_model(self, pattern: str) -> dict[str, bytes]:
        stems = file_names(list(self.metrics["model"].unique()))
        # Folders of format 1 exist both with and without the mark.
        names = (
            (model, pattern.format(form))
            for model, stem in stems.items()
            for form in (stem.replace(RESERVED_MARK, ""), stem)
        )
        return {model: self._files[name] for model, name in names if name in self._files}

    def _repr_html_(self) -> str | None:
        report = self._files.get("report.html")
        return first_screen(report.decode()) if report else None

    def __repr__(self) -> str:
        return f"Result({str(self.folder)!r})"
