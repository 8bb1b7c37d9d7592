"""Which features a study computes, and their names."""

from dataclasses import dataclass

# Raise this when any feature's values change. Model files store it.
FEATURE_VERSION = 2


@dataclass(frozen=True)
class FeatureRecipe:
    """All that decides a feature's value, besides the exam."""

    spacing_mm: float = 0.8
    normalise: bool = True
    context: bool = True
    register: bool = True


@dataclass(frozen=True)
class FeaturePlan:
    """What to compute for every exam of a study.

    With no `sequences`, features are read from the `features` column: all, if `names` is empty.
    """

    sequences: tuple[str, ...]
    recipe: FeatureRecipe
    names: tuple[str, ...]
