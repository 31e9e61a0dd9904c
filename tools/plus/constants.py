"""All that was tuned in c2dan-plus. docs/plus.md has the ablation of each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    neighbours: int = 10
    ridge: float = 0.15  # added to the variances within classes, in units of their mean
    sharpness: float = 12  # logits per unit of cosine, at most
    vote: float = 0.2  # the source-only net's share, of each round's logits and of the answer
    even: float = 0.83  # Guesses more even than this are levelled, and others sharpened.
    blind: float = 0.3  # At this agreement the teacher has no say, and at twice it all.
    unfamiliar: float = 0.5  # An unknown image's familiarity at most, over a known one's.
    worth: float = 20  # The estimate is as sure as this many labelled images would make it.
