"""Reads our own JSON files, and names one that is damaged."""

import json
from pathlib import Path

import msgspec

from .errors import InputError


def damaged(path: Path, cause: object) -> InputError:
    return InputError(f"{path} is damaged: {' '.join(str(cause).split())[:200].rstrip('.')}.")


def read_json[Shape](path: Path, shape: type[Shape], newest_format: int | None = None) -> Shape:
    """Given `newest_format`, a later version is refused before its fields are checked."""
    try:
        fields = json.loads(path.read_bytes())
        version = fields.get("format") if isinstance(fields, dict) else None
        if not (newest_format and isinstance(version, int) and version > newest_format):
            return msgspec.convert(fields, shape)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise damaged(path, error) from None
    raise InputError(f"{path} was written by a later release of c2dan; upgrade.")
