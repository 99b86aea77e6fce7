"""The command line. It imports a command only to run it, so `--help` answers at once."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from dermprobe.baselines.commands.settings import OPTIONS, Settings
from dermprobe.features.common.errors import InputError

DATA = "a folder in a known layout, a folder with one subfolder per class, a table, or the word milk10k"
SEVERAL = f"{DATA}; several make one study"
COMMANDS = {
    "run": "fit and compare the models, and write a report; with no DATA, on synthetic demo lesions",
    "check": "show what was found, what is left out and why; no model is loaded",
    "embed": "fill the cache with the images' vectors",
    "predict": "apply a saved run to new lesions",
    "evaluate": "score and ensemble other models' predictions",
    "compare": "set saved runs side by side, on the lesions that they share",
    "cache": "show what the cache holds, or prune it",
}
BAD_INPUT, MACHINE_FAULT, INTERRUPTED = 2, 1, 130
REPEATABLE = ("keep", "classes")


class _Joined(argparse.Action):
    """A second `--keep` adds to the first, where argparse would drop the first."""

    def __call__(self, parser: Any, options: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        earlier = getattr(options, self.dest)
        setattr(options, self.dest, f"{earlier},{value}" if earlier else value)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="dermprobe", description="Honest frozen-encoder baselines for skin lesions. For research only."
    )
    subparsers = top.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in COMMANDS.items()
    }
    commands["predict"].add_argument("run", metavar="RUN", help="a run's folder")
    commands["run"].add_argument("data", metavar="DATA", nargs="*", help=SEVERAL)
    for name in ("check", "embed"):
        commands[name].add_argument("data", metavar="DATA", nargs="+", help=SEVERAL)
    commands["predict"].add_argument("data", metavar="DATA", help=DATA)
    commands["evaluate"].add_argument("data", metavar="DATA", help=f"{DATA}; or predictions with their true labels")
    commands["compare"].add_argument(
        "runs", metavar="RUN", nargs="+", help="a folder that run or evaluate wrote; the first is the reference"
    )
    commands["evaluate"].add_argument("files", metavar="FILE", nargs="*", help="one model's predictions")
    commands["cache"].add_argument(
        "action", choices=["info", "prune"], help="prune removes all but vectors and downloads"
    )
    for name, command in commands.items():
        command.add_argument("--config", metavar="F.toml", help="a file of these options; flags win")
        for option in OPTIONS[name]:
            field = Settings.model_fields[option]
            default = f" (default: {field.default})" if type(field.default) in (int, float) else ""
            action: Any = "store_true" if field.annotation is bool else _Joined if option in REPEATABLE else "store"
            command.add_argument(f"--{option}", action=action, default=None, help=f"{field.description}{default}")
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    command = options.pop("command")
    try:
        module = importlib.import_module(f"{__package__}.{command}")
        module.show(getattr(module, command)(**options))
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        return BAD_INPUT
    except OSError as error:
        print(f"Error: {error}", file=sys.stderr)
        return MACHINE_FAULT
    except KeyboardInterrupt:
        print("Stopped. Finished work is in the cache.", file=sys.stderr)
        return INTERRUPTED
    return 0
