"""The files and folders that a command was told to read, and so must not write over."""

from pathlib import Path

from dermprobe.baselines.commands.settings import Settings
from dermprobe.features.data.loading import Data, each_of


def paths_in(given: Data) -> list[Path]:
    return [Path(one).expanduser() for one in each_of(given) if isinstance(one, str | Path)]


def as_recorded(data: Data) -> Data:
    """For run.json, which must not hold a DataFrame's rows."""
    names = [one if isinstance(one, str | Path) else type(one).__name__ for one in each_of(data)]
    return names if isinstance(data, list | tuple) else next(iter(names), None)


def inputs_of(data: Data, settings: Settings) -> list[Path]:
    """Names that are not files, such as a built-in encoder's, do no harm here."""
    files = settings.test, settings.mapping, settings.predictions, settings.encoders, settings.vocabulary
    return [path for given in (data, *files, list(settings.weights.values())) for path in paths_in(given)]
