"""The error for users' mistakes."""

from collections.abc import Sequence


class InputError(ValueError):
    """Something the user can put right. Commands print the message alone."""


def listed(items: Sequence[object], most: int = 5) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest
