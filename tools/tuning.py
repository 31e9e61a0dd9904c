"""The loss weights that --tune tries."""

from dataclasses import replace
from itertools import product

from ..prototxt.recipe import LossWeights, Recipe, weighted_terms
from .nets import Options

# Lambda and gamma move together, in the paper's ratio.
ALIGNMENTS = ((0.1, 0.01), (0.3, 0.03), (1, 0.1))
ENTROPIES = (0.05, 0.2, 0.5)


def free_terms(options: Options) -> list[str]:
    """The method's terms whose weights the user left open."""
    return [term for term in weighted_terms(options.method) if getattr(options, term) is None]


def candidates(recipe: Recipe, options: Options) -> list[LossWeights]:
    """The usual weights come first, and so win a tie."""
    grid = (LossWeights(*pair, entropy) for pair, entropy in product(ALIGNMENTS, ENTROPIES))
    changed = (
        replace(recipe.loss_weights, **{term: getattr(point, term) for term in free_terms(options)})
        for point in grid
    )
    return list(dict.fromkeys([recipe.loss_weights, *changed]))
