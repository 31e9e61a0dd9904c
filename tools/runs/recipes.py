"""From a user's choices to a recipe, and to the files that it names."""

from dataclasses import replace
from pathlib import Path

from ...data_prep.classes import require_same_numbers
from ...data_prep.database import Domain, read_domain, stored_folders
from ...data_prep.image_sets import ImageSet, StoredImages
from ...data_prep.support.atomic import write_bytes
from ...data_prep.support.errors import InputError
from ...prototxt.backbones import BACKBONES, FEATURES
from ...prototxt.files import prototxts
from ...prototxt.methods import has_teacher
from ...prototxt.nets import CLASSIFIER
from ...prototxt.recipe import Recipe
from ...prototxt.settings import NONE, Settings
from ..models.pretrained import MEAN_FILE, cached_weights, layers_in, loadable, mean_file
from ..models.scaling import SCALING_FILE, scaling_weights


def find_weights(settings: Settings) -> tuple[Path | None, tuple[str, ...]]:
    """The file, and the layers that it holds. Unnamed, it is where `c2dan weights` would write it."""
    name, layers = settings.backbone, BACKBONES[settings.backbone].pretrained
    if not layers and settings.weights not in (None, NONE):
        raise InputError(f"The backbone '{name}' is not pretrained: no --weights.")
    if not layers or settings.weights == NONE:
        return None, ()
    if settings.weights is None:
        return Path(f"models/{name}.caffemodel").absolute(), layers
    if not (path := Path(settings.weights).absolute()).is_file():
        raise InputError(f"There is no weights file at {path}. 'c2dan weights' makes one.")
    if CLASSIFIER in layers_in(path):
        raise InputError(
            f"{path} holds a trained classifier, and a run starts a new one. "
            f"'c2dan weights {name} --from' keeps just its backbone."
        )
    return path, tuple(loadable(name, path, layers_in(path)))


def with_fetched_weights(settings: Settings) -> Settings:
    if settings.weights is None and BACKBONES[settings.backbone].pretrained:
        return replace(settings, weights=str(cached_weights(settings.backbone)))
    return replace(settings, weights=str(find_weights(settings)[0] or NONE))


def with_weights_in_models(settings: Settings) -> Settings:
    """For prototxts that will name that file, and so depend on the layers that it holds."""
    path = find_weights(settings)[0]
    return replace(settings, weights=str(path)) if path and path.exists() else settings


def recipe_for(source: Domain, target: Domain, out: Path, settings: Settings) -> Recipe:
    mean = out / MEAN_FILE if BACKBONES[settings.backbone].mean_image else None
    scaling = out / SCALING_FILE if settings.backbone == FEATURES else None
    weights = find_weights(settings)
    return Recipe(source, target, settings.resolved(), out, out, *weights, mean, scaling)


def fixed_files(recipe: Recipe, source: ImageSet | None = None) -> dict[str, bytes]:
    """What the prototxts name beside the data and the pretrained weights."""
    if recipe.scaling:
        return {SCALING_FILE: scaling_weights(recipe, source or StoredImages(recipe.source.path))}
    return {MEAN_FILE: mean_file()} if recipe.mean_file else {}


def write_nets(
    source: Path, target: Path, out: Path, settings: Settings, unlabelled: bool = False
) -> Recipe:
    """For two LMDBs. Paths become absolute, so that the solver runs from any folder.

    Never replaces a file that differs: it may be edited, or belong to snapshots beside it.
    """
    if has_teacher(settings.method):
        raise InputError(f"{settings.method} is more than one training; 'c2dan adapt' runs it.")
    sources, targets = (read_domain(path.absolute()) for path in (source, target))
    targets = replace(targets, classes=()) if unlabelled else targets
    try:  # Every record is read only to confirm what the first ones show.
        require_same_numbers(stored_folders(sources, 512), stored_folders(targets, 512), target)
    except InputError:
        require_same_numbers(stored_folders(sources, None), stored_folders(targets, None), target)
    recipe = recipe_for(sources, targets, out.absolute(), with_weights_in_models(settings))
    files = {
        name: text.encode(errors="surrogateescape") for name, text in prototxts(recipe).items()
    } | fixed_files(recipe)
    for name, content in files.items():
        if (path := out / name).exists() and path.read_bytes() != content:
            raise InputError(f"{path} exists, and differs. Remove it, or choose another folder.")
    for name, content in files.items():
        write_bytes(out / name, content)
    return recipe
