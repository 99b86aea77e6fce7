"""Every setting, once: the command line, `--config` files and the Python API all come through here."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from dermprobe.baselines.models import HEADS
from dermprobe.baselines.training.options import Options
from dermprobe.features.common.errors import InputError, unknown


class Preset(NamedTuple):
    """`central` are its encoders without the lesion finder."""

    encoders: tuple[str, ...]
    central: tuple[str, ...]
    heads: tuple[str, ...]


USUAL_HEADS = ("kernel", "logistic", "lightgbm", "xgboost")
USUAL, USUAL_CENTRAL = ("dinov2-s@lesion", "clip-b32@lesion"), ("dinov2-s@crop55", "clip-b32")
PRESETS = {
    "quick": Preset(("clip-b32@lesion",), ("clip-b32",), ("kernel", "logistic")),
    "default": Preset(USUAL, USUAL_CENTRAL, USUAL_HEADS),
    "best": Preset(
        (*USUAL, "dinov2-b@lesion", "clip-b32"),
        (*USUAL_CENTRAL, "dinov2-b@crop75", "dinov2-b@crop55@turns2"),
        USUAL_HEADS,
    ),
}


def _listed(value: Any) -> Any:
    if isinstance(value, str | Path):
        value = [part.strip() for part in str(value).split(",") if part.strip()]
    return (
        [str(item) if isinstance(item, Path) else item for item in value] if isinstance(value, list | tuple) else value
    )


def _paired(value: Any) -> Any:
    """`a=1,b=2` as a mapping. A value with no name is filed under the empty name."""
    if isinstance(value, Mapping):
        return {name: str(item) if isinstance(item, Path) else item for name, item in value.items()}
    return dict(part.split("=", 1) if "=" in part else ("", part) for part in _listed(str(value)))


def _choices(value: Any) -> Any:
    """`a=x|y,b` as {a: (x, y), b: (b,)}. Once a name has an `=`, a comma belongs to its last value unless another
    `name=` follows, so that "Melanoma, NOS" stays whole."""
    if isinstance(value, str):
        first, equals, rest = value.partition("=")
        *bare, name = first.split(",")
        value = [*bare, *re.split(r",(?=[^,=|]+=)", name + equals + rest)]
    if isinstance(value, list | tuple):
        pairs = [str(item).partition("=") for item in value if str(item).strip()]
        if len({name.strip() for name, _, _ in pairs}) < len(pairs):
            raise ValueError("a name is given twice; join its values with |")
        value = {name.strip(): members if equals else name for name, equals, members in pairs}
    if not isinstance(value, Mapping):
        return value
    listed = {name: own if isinstance(own, list | tuple) else str(own).split("|") for name, own in value.items()}
    return {str(name): [str(member).strip() for member in own] for name, own in listed.items()}


def _heads(value: Any) -> Any:
    return _listed(value) if isinstance(value, str | list | tuple) else [value]


Names = Annotated[tuple[str, ...], BeforeValidator(_listed), Field(min_length=1)]
Choices = Annotated[dict[str, tuple[str, ...]], BeforeValidator(_choices), Field(min_length=1)]
Place = Annotated[Path, AfterValidator(Path.expanduser)]
Share = Annotated[float, Field(gt=0, le=1)]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    out: Place | None = Field(None, description="where to write (default for a run: reports/<name>)")
    cache: Place = Field(Path("cache"), description="the cache folder")
    preset: Literal["quick", "default", "best"] = Field(
        "default", description="quick, default or best: the encoders and heads"
    )
    encoders: Names | None = Field(None, description="encoders or files of vectors, in place of the preset's; or none")
    heads: Annotated[tuple[Any, ...], BeforeValidator(_heads), Field(min_length=1)] | None = Field(
        None, description=f"any of {','.join(HEADS)}, in place of the preset's"
    )
    concepts: Literal["auto", "monet", "none"] = Field(
        "auto", description="auto (shipped scores, else estimates), monet or none"
    )
    milk10k: Literal["auto", "none"] = Field(
        "auto",
        description="none uses no weights that were fitted to MILK10k, whose licence is non-commercial: its scores, "
        "the lesion finder and the concept estimates",
    )
    vocabulary: Names = Field(
        ("milk10k",), description="for --concepts monet: milk10k, skincon, seven-point, artefacts or a file"
    )
    weights: Annotated[dict[str, str], BeforeValidator(_paired)] = Field(
        {}, description="local weights, as ENCODER=FILE"
    )
    task: str | None = Field(None, description="the target, such as diagnosis, malignant or melanoma")
    classes: Choices | None = Field(None, description="choose and merge classes: A,B or NEW=A|B,OTHER=* for the rest")
    keep: Choices | None = Field(None, description="use only the rows with these values: COLUMN=A|B")
    test: Place | None = Field(None, description="an external test set")
    image: Names | None = Field(None, description="the column of image names, or one column for each view")
    label: str | None = Field(None, description="the column of labels, or one 0/1 column for each class")
    lesion: Names | None = Field(None, description="the column, or columns, that identify a lesion")
    group: str | None = Field(None, description="the column of patient ids; or none")
    view: str | None = Field(None, description="the column of views; for images with no such column, their view")
    metadata: Names | None = Field(None, description="the columns to use as features; or none")
    hospital: str | None = Field(None, description="the column that says where a lesion comes from; or none")
    subgroups: Names | None = Field(None, description="columns to report by, which are not features")
    split: str | None = Field(None, description="the column that says train or test, or gives fold numbers; or none")
    scores: Names | None = Field(None, description="columns of DATA that hold other models' predictions")
    predictions: Names | None = Field(None, description="files of other models' predictions, to compare and to stack")
    mapping: Place | None = Field(None, description="a table (column, class) that sums a model's finer classes")
    threshold: Annotated[dict[str, Share | Literal["cv"]], BeforeValidator(_paired)] = Field(
        {}, description="other models' threshold, or MODEL=VALUE for each; cv sets it by cross-validation"
    )
    mix: Annotated[dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]], BeforeValidator(_paired)] = Field(
        {}, description="your own ensemble, as MODEL=WEIGHT for each member"
    )
    rule: Literal["macro-f1", "balanced-accuracy", "sensitivity", "top"] = Field(
        "macro-f1",
        description="what thresholds aim for: macro-f1, balanced-accuracy or sensitivity; top calls the most probable "
        "class",
    )
    sensitivity: Share = Field(0.95, description="the sensitivity to aim for")
    seed: int = Field(0, ge=0, lt=2**31, description="the seed of the folds, the models and the bootstrap")
    folds: int = Field(5, ge=2, le=50, description="the number of folds")
    repeats: int = Field(1, ge=1, le=20, description="repeat the cross-validation on this many seeds")
    resamples: int = Field(1000, ge=100, le=10_000, description="the number of bootstrap resamples")
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$", description="auto, cpu, cuda, cuda:N or mps")
    float32: bool = Field(False, description="run the encoders in float32, not half precision")
    workers: int | None = Field(
        None, ge=1, description="processes that fit models (default: as cores and memory allow)"
    )
    scheduler: str | None = Field(None, description="the address of a Dask cluster that shares the cache and the data")
    export: Place | None = Field(None, description="also write the vectors to this .npz file")
    explain: bool = Field(False, description="also write a page that explains each call")
    challenge: bool = Field(False, description="write the challenge's format: scores above 0.5 for yes")

    @property
    def options(self) -> Options:
        return Options(self.seed, self.folds, self.resamples, self.rule, self.sensitivity)

    @property
    def head_list(self) -> tuple[Any, ...]:
        return self.heads or PRESETS[self.preset].heads

    @property
    def has_own_heads(self) -> bool:
        return not all(isinstance(head, str) for head in self.head_list)

    @property
    def encoder_names(self) -> tuple[str, ...]:
        preset = PRESETS[self.preset]
        names = self.encoders or (preset.central if self.milk10k == "none" else preset.encoders)
        return () if names == ("none",) else tuple(dict.fromkeys(names))


_DATA = ("cache", "task", "image", "label", "lesion", "group", "view", "metadata", "split", "keep", "classes")
_BREAKDOWNS = ("hospital", "subgroups")
_FEATURES = ("preset", "encoders", "concepts", "milk10k", "vocabulary", "weights", "device", "float32")
_JUDGING = ("out", "scores", "mapping", "threshold", "mix", "rule", "sensitivity", "seed", "folds", "resamples")
OPTIONS = {
    "run": (
        *_DATA,
        *_BREAKDOWNS,
        "repeats",
        *_FEATURES,
        *_JUDGING,
        "heads",
        "test",
        "predictions",
        "workers",
        "scheduler",
    ),
    "check": (*_DATA, *_BREAKDOWNS, *_FEATURES, "test", "folds"),
    "embed": (*_DATA, *_FEATURES, "export", "scheduler"),
    "predict": (
        "out",
        "challenge",
        "explain",
        "cache",
        "image",
        "lesion",
        "view",
        "encoders",
        "weights",
        "device",
        "scheduler",
    ),
    "evaluate": (*_DATA, *_BREAKDOWNS, *_JUDGING),
    "compare": ("out", "seed", "resamples"),
    "cache": ("cache",),
}


def settings_for(command: str, options: Mapping[str, Any]) -> Settings:
    """`options` may name a `config` file, over which the others win. One file can serve every command."""
    given = {name: value for name, value in options.items() if value is not None}
    from_file = _read_config(Path(given.pop("config"))) if "config" in given else {}
    for name in given:
        if name not in OPTIONS[command]:
            raise unknown(f"option of {command}", name, OPTIONS[command])
    try:
        return Settings(**{name: value for name, value in from_file.items() if name in OPTIONS[command]} | given)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"--{fault['loc'][0]} cannot be {fault['input']!r}: {fault['msg']}.") from error


def _read_config(path: Path) -> dict[str, Any]:
    try:
        settings = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"The config file {path} cannot be read as TOML: {error}.") from error
    for name in settings:
        if name not in Settings.model_fields:
            raise unknown(f"key in {path}:", name, Settings.model_fields)
    return settings
