"""The command line. It imports a verb only to run it, so `--help` answers at once."""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import Any

from baselines.config import OPTIONS, Settings
from features.errors import InputError

DATA = "a folder in a known layout, a folder with one subfolder per class, a table, or the word milk10k"
SEVERAL = f"{DATA}; several make one study"
VERBS = {
    "run": "fit and compare the models, and write a report; with no DATA, on synthetic demo lesions",
    "check": "show what was found, what is left out and why; no model is loaded",
    "embed": "fill the cache with the images' vectors",
    "predict": "apply a saved run to new lesions",
    "evaluate": "score and ensemble other models' predictions",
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
    subparsers = top.add_subparsers(dest="verb", required=True)
    verbs = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in VERBS.items()
    }
    verbs["predict"].add_argument("run", metavar="RUN", help="a run's folder")
    verbs["run"].add_argument("data", metavar="DATA", nargs="*", help=SEVERAL)
    for name in ("check", "embed"):
        verbs[name].add_argument("data", metavar="DATA", nargs="+", help=SEVERAL)
    for name in ("predict", "evaluate"):
        verbs[name].add_argument("data", metavar="DATA", help=DATA)
    verbs["evaluate"].add_argument("files", metavar="FILE", nargs="*", help="one model's predictions")
    verbs["cache"].add_argument("action", choices=["info", "prune"], help="prune removes all but vectors and downloads")
    for name, verb in verbs.items():
        verb.add_argument("--config", metavar="F.toml", help="a file of these options; flags win")
        for option in OPTIONS[name]:
            field = Settings.model_fields[option]
            default = f" (default: {field.default})" if type(field.default) in (int, float) else ""
            action: Any = "store_true" if field.annotation is bool else _Joined if option in REPEATABLE else "store"
            verb.add_argument(f"--{option}", action=action, default=None, help=f"{field.description}{default}")
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    options = vars(parser().parse_args(arguments))
    verb = options.pop("verb")
    try:
        module = importlib.import_module(f"baselines.verbs.{verb}")
        module.show(getattr(module, verb)(**options))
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
