"""Files that a command writes anew each time it runs. One is replaced only if it is as we left it."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from .atomic import write_bytes, write_text
from .errors import InputError
from .json_files import read_json

LEDGER = ".c2dan-files"  # the hashes of each file's last two versions


def read_ledger(folder: Path) -> dict[str, list[str]]:
    path = folder / LEDGER
    return read_json(path, dict[str, list[str]]) if path.exists() else {}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def require_unedited(folder: Path, ledger: Mapping[str, list[str]] | None = None) -> None:
    for name, digests in (ledger or read_ledger(folder)).items():
        if (path := folder / name).exists() and digest(path.read_bytes()) not in digests:
            raise InputError(
                f"{path} was edited, or was not written by c2dan, and would be replaced. "
                "Move it away, or choose another folder."
            )


def write_own(folder: Path, files: Mapping[str, str | bytes], ours: bool = False) -> None:
    """All or none. `ours` vouches for the files that the ledger does not know."""
    contents = {
        name: each.encode(errors="surrogateescape") if isinstance(each, str) else each
        for name, each in files.items()
    }
    ledger = read_ledger(folder)
    present = {
        name: [digest((folder / name).read_bytes())] if (folder / name).exists() else []
        for name in contents
    }
    known = present | ledger if ours else ledger
    require_unedited(folder, {n: [*known.get(n, []), digest(c)] for n, c in contents.items()})
    updated = {name: [*present[name], digest(content)] for name, content in contents.items()}
    write_text(folder / LEDGER, json.dumps(ledger | updated))
    for name, content in contents.items():
        if present[name] != updated[name][-1:]:
            write_bytes(folder / name, content)
