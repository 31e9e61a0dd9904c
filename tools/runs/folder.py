"""The run folder while a run is going: taking it, tidying it, and marking it finished."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

from ...data_prep.support.atomic import remove_drafts, write_text
from ...data_prep.support.errors import InputError
from ...data_prep.support.own_files import require_unedited
from ...prototxt.settings import Settings, flag
from .caffe_log import logged_curves
from .caffe_process import EVENTS, newest_snapshot, remove_snapshots
from .schema import Identity, has_earlier_teacher, read_description

TRIALS, SOFT_LABELS = "trials", "soft_labels"
FIRST_GUESSES = "teacher.npz"
PENDING = ".c2dan-result"  # result.json, until the folder is tidied


def claim(folder: Path, identity: Identity) -> Settings:
    """The folder must be new, or hold this very run, or one that never began to train.

    Returns the settings to go on with.
    """
    refusal = f"{folder} is not empty, and is not a run folder. Choose a new folder."
    if not (folder / "run.json").exists():
        if any(folder.glob("[!.]*")):
            raise InputError(refusal)
        return identity.settings
    try:
        description, earlier = read_description(folder)
    except InputError as error:
        raise InputError(f"{refusal} If it is one: {error}") from None
    require_unedited(folder)
    if has_earlier_teacher(description):
        raise InputError(
            f"{folder} holds a run of release 0.1's c2dan-plus, which has been replaced. "
            + (
                "It predicts as before"
                if (folder / "result.json").exists()
                else "Only 0.1 can finish it"
            )
            + ". To adapt with today's, choose a new folder; this one is left as it is."
        )
    if description["format"] == 1:
        identity = identity._replace(settings=replace(identity.settings, float32=True))
    made = [(folder / name).exists() for name in ("result.json", PENDING, "model.caffemodel")]
    if not any(made) and not any(map(newest_snapshot, (folder, *folder.glob(f"{TRIALS}/*")))):
        tidy(folder)
        shutil.rmtree(folder / SOFT_LABELS, ignore_errors=True)
        (folder / "train.log").unlink(missing_ok=True)
        return identity.settings
    changed = identity.settings.changed_from(earlier.settings, ("weights", "repeat_rare"))
    other = [f"{flag(name)[2:]} ({value})" for name, value in changed.items() if value is not None]
    other += [
        name for name in identity._fields[1:] if getattr(identity, name) != getattr(earlier, name)
    ]
    if other:
        raise InputError(
            f"{folder} holds a run with another {' and '.join(other)}. Choose a new folder."
        )
    if description["format"] == 1 and not any(made) and (folder / "train.log").exists():
        curves = logged_curves(folder).items()
        events = (
            {"iteration": i, "outputs": {n: x}} for n, curve in curves for i, x in curve.items()
        )
        write_text(folder / EVENTS, "".join(json.dumps(event) + "\n" for event in events))
    return replace(identity.settings, repeat_rare=earlier.settings.repeat_rare)


def tidy(folder: Path) -> None:
    """Removes what only an unfinished run needs, and any drafts that a killed process left."""
    remove_snapshots(folder, before=math.inf)
    shutil.rmtree(folder / TRIALS, ignore_errors=True)
    for draft in (folder / EVENTS, *folder.glob("model.caffemodel.partial-*")):
        draft.unlink(missing_ok=True)
    remove_drafts(folder)
