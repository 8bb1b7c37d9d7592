"""Which features a study computes, and their names."""

from dataclasses import dataclass, field, replace

from prostate_da.features.corrections import Correction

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
    `corrections` are for the images of a target scanner. `source_corrections` serve only in
    training, so no model file has them, and plans that differ in them give the same features.
    """

    sequences: tuple[str, ...]
    recipe: FeatureRecipe
    names: tuple[str, ...]
    corrections: tuple[Correction, ...] = ()
    source_corrections: tuple[Correction, ...] = field(default=(), compare=False)

    def for_source(self) -> FeaturePlan:
        """What the target lacks, the source must do without."""
        left_out = (each for each in self.corrections if each.kind == "left out")
        return replace(self, corrections=(*left_out, *self.source_corrections))

    @property
    def all_corrections(self) -> tuple[Correction, ...]:
        return *self.source_corrections, *self.corrections

    @property
    def rescales_adc(self) -> bool:
        """Whether the stored values were found not to be the ADC in its usual units."""
        return any(each.sequence == "adc" and each.kind != "noise" for each in self.corrections)
