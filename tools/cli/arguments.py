"""What the commands' arguments have in common."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from ...prototxt.methods import WEIGHTS
from ...prototxt.settings import Settings, flag

Arguments = argparse.Namespace
IMAGES = "a folder, a list file, an LMDB or a file of features"
FLAGGED = {each.name: each for each in fields(Settings) if each.metadata}
SETTINGS = (*FLAGGED, *WEIGHTS)


class Once(argparse.Action):
    """argparse would keep the last of two values, and drop the first."""

    def __call__(self, parser: Any, namespace: Arguments, values: Any, flag: Any = None) -> None:
        given = vars(namespace).setdefault("given_flags", set())
        if self.dest in given:
            parser.error(f"{flag} is given twice. Give it once.")
        given.add(self.dest)
        setattr(namespace, self.dest, values)


def positive(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


class Parser(argparse.ArgumentParser):
    """Takes no flag twice, and none cut short: `--seed` is not `--seeds`."""

    def __init__(self, **more: Any) -> None:
        super().__init__(allow_abbrev=False, **more)
        self.suggest_on_error = True
        self.register("action", None, Once)

    def path(self, name: str, metavar: str, meaning: str, **more: Any) -> None:
        self.add_argument(name, type=Path, metavar=metavar, help=meaning, **more)

    def count(self, name: str, meaning: str, **more: Any) -> None:
        self.add_argument(name, type=positive, metavar="N", help=meaning, **more)

    def switch(self, name: str, meaning: str) -> None:
        self.add_argument(name, action="store_true", help=meaning)

    def run_folder(self) -> None:
        self.path("run", "RUN", "a folder that adapt made")

    def skip_bad(self) -> None:
        self.switch("--skip-bad", "leave out images that cannot be read")

    def scheduler(self) -> None:
        meaning = "spread the images over this Dask scheduler's workers"
        self.add_argument("--scheduler", metavar="ADDRESS", help=meaning)

    def domains(self, kinds: str = IMAGES, several: bool = False) -> None:
        rules, more = (
            {"required": True, "action": "append" if several else None},
            ". May repeat" * several,
        )
        self.path("--source", "SOURCE", f"the labelled domain: {kinds}{more}", **rules)
        self.path(
            "--target", "TARGET", f"the domain to adapt to; any labels only score{more}", **rules
        )
        self.switch("--unlabelled", "take every target image, and no labels")

    def settings(self, without: Collection[str] = (), **defaults: Any) -> None:
        add = self.add_argument_group("training").add_argument
        for name in (name for name in SETTINGS if name not in without):
            if name in WEIGHTS:
                meaning = (
                    "a baseline's weight" if name == "trade_off" else f"the {name} loss's weight"
                )
                add(flag(name), dest=name, type=float, metavar="X", help=meaning)
                continue
            rules, default = dict(FLAGGED[name].metadata), defaults.get(name, FLAGGED[name].default)
            if isinstance(default, bool):
                rules["action"] = "store_true"
            elif default is not None:
                rules["help"] += " (default: %(default)s)"
            if rules.pop("lowest", None) is not None:
                rules = {
                    "type": int,
                    "metavar": "N",
                    "nargs": 2 if name == "batch" else None,
                } | rules
            add(flag(name), default=default, **rules)


def keywords(arguments: Arguments) -> dict[str, Any]:
    given = {name: getattr(arguments, name, None) for name in SETTINGS}
    return {name: value for name, value in given.items() if value is not None}
