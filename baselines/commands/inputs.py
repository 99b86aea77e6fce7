"""The files and folders that a command was told to read, and so must not write over."""

from pathlib import Path

from dermprobe.baselines.commands.settings import Settings
from dermprobe.features.data.loading import Data


def paths_in(given: Data) -> list[Path]:
    names = [given] if isinstance(given, str | Path) else given or []
    return [Path(name).expanduser() for name in names]


def inputs_of(data: Data, settings: Settings) -> list[Path]:
    """Names that are not files, such as a built-in encoder's, do no harm here."""
    files = settings.test, settings.mapping, settings.predictions, settings.encoders, settings.vocabulary
    return [path for given in (data, *files, list(settings.weights.values())) for path in paths_in(given)]
