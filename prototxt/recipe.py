"""Everything that decides one training: the settings, the data, and where its files lie."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data_prep.database import Domain
from ..data_prep.samples import UNKNOWN
from .backbones import BACKBONES, Backbone
from .settings import Settings

OWN_FILES = ("folder", "snapshots", "mean_file", "scaling", "source_labels", "soft_labels")


@dataclass(frozen=True)
class Recipe:
    source: Domain
    target: Domain
    settings: Settings  # resolved
    folder: Path  # of the prototxts
    snapshots: Path
    weights: Path | None
    pretrained: tuple[str, ...]  # the stages and layers that `weights` holds
    mean_file: Path | None = None
    scaling: Path | None = None  # the weights that standardise features from any model
    snapshot_every: int = 5000
    # LMDBs of a frozen trunk's output, read in place of images: source, target, and target to test.
    cached: tuple[Path, Path, Path] | None = None
    # LMDBs with a record for each that training reads:
    source_labels: Path | None = None  # a label or UNLABELLED, in place of the source's own
    soft_labels: Path | None = None  # the target's probabilities
    brisk: bool = False  # a higher rate that falls to 0, for a new head that learns alone
    softening: float = 1  # the deployed net's factor on its logits

    @property
    def classes(self) -> tuple[str, ...]:
        """The net's."""
        adds = self.settings.unknown and UNKNOWN not in self.source.classes
        return self.source.classes + (UNKNOWN,) * adds

    @property
    def backbone(self) -> Backbone:
        return BACKBONES[self.settings.backbone]

    def with_settings(self, **changes: Any) -> "Recipe":
        return replace(self, settings=replace(self.settings, **changes).resolved())

    def relative(self) -> "Recipe":
        """With the run's own files named from the folder of its prototxts, which may move."""
        paths: dict[str, Any] = {
            name: Path(os.path.relpath(path, self.folder))
            for name in OWN_FILES
            if (path := getattr(self, name))
        }
        return replace(self, **paths)
