"""The settings that decide how a model is fitted. docs/settings.md explains each."""

from numbers import Integral
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator

from prostate_da.adaptation.aligners import METHODS

POOL_VOXELS = 20_000  # They give a median to 0.01 SD.
MOST_VOXELS = 1_000_000
_STREAMS = "sample", "rank", "shuffle", "align", "curve", "histogram", "halve", "scale", "train"

Count = Annotated[int, Field(ge=1, strict=True)]
Share = Annotated[float, Field(gt=0, lt=1)]
Voxels = Annotated[int, Field(ge=20, le=MOST_VOXELS)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Matching(Section):
    """The draws on which features are ranked."""

    draws: Annotated[int, Field(ge=1, le=100)] = 4
    source_voxels: Annotated[int, Field(ge=20, le=10_000)] = 1500
    target_voxels: Voxels = 1500
    cancer_share: Share | None = None


class FitSettings(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    matching: Matching = Matching()
    selection: Literal["balanced", "most_stable", "least_stable", "random"] = "balanced"
    k: int | float | str = "auto"
    adaptation: str = "auto"
    robust_scaling: bool = True
    classifier: Literal["trees", "logistic", "svm"] = "trees"
    training_voxels: Voxels = 24_000
    cancer_share: Share = 0.4
    spatial: bool = True
    cancer_rate: Share | None = None

    @field_validator("k", mode="before")
    @classmethod
    def _count_or_share(cls, k: Any) -> Any:
        is_count = isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 1
        if not (is_count or (isinstance(k, float) and 0 < k < 1) or k in ("auto", "all")):
            raise ValueError("Input should be auto, all, a whole number, or a share below 1")
        return int(k) if is_count else k

    @field_validator("adaptation")
    @classmethod
    def _known_method(cls, name: str) -> str:
        if name.lower() not in ("auto", *METHODS):
            raise ValueError(f"Input should be one of auto, {', '.join(METHODS)}")
        return name.lower()

    def rng(self, step: str) -> np.random.Generator:
        """A stream of its own for each step, so that changing one step moves no other."""
        return np.random.default_rng([self.seed, _STREAMS.index(step)])

    @property
    def pool_sizes(self) -> tuple[int, int]:
        """How many source and target rows to draw without labels."""
        matching = self.matching
        sizes = matching.source_voxels, matching.target_voxels
        source, target = (min(max(matching.draws * n, POOL_VOXELS), MOST_VOXELS) for n in sizes)
        return source, target
