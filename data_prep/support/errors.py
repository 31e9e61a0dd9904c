"""The error for users' mistakes."""

import signal
import sys
from collections.abc import Callable, Sequence


class InputError(ValueError):
    """Something the user can put right. Commands print the message alone."""


def listed(items: Sequence[object], most: int = 5) -> str:
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def exit_status(program: str, command: Callable[[], object]) -> int:
    """Runs a command. A refusal is one message and status 1; a signal gives the shell's status."""
    # As with Ctrl-C, SIGTERM unwinds, so that drafts are removed and training snapshots.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        command()
    except (InputError, OSError, RuntimeError, MemoryError) as error:  # Caffe raises RuntimeErrors.
        print(f"{program}: {str(error) or 'Out of memory.'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 0
