"""Features of an image's excess over what its own exam leads one to expect at each position.

Healthy tissue differs more between patients, and between the parts of a gland, than a faint cancer
does from its surroundings. So each exam is its own reference.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property

import numpy as np

from prostate_da.features.normalise import FLAT_CONTRAST
from prostate_da.features.smoothing import MaskSmoother

# With zones the expectation allows for them, so every feature takes this prefix.
ZONED = "zone_"
_SHARE_BEYOND_SD = {"very_dark": -1.3, "dark": -0.4, "bright": 0.4, "very_bright": 1.3}
_LEVELS = ("excess_1mm", "excess_3mm", *(f"{side}_share_3mm" for side in _SHARE_BEYOND_SD))
_GRAINS = tuple(
    f"{size}_{side}_grain_{scale}mm"
    for size in ("fine", "coarse")
    for side in ("dark", "bright")
    for scale in (2, 4)
)
_PARTNERS = {"t2": "with_t2_4mm", "adc": "with_adc_4mm"}
# The same finding means different things in the two zones, so these also come with a zone's sign.
_SIGNED = ("excess_3mm", "fine_dark_grain_4mm", "fine_bright_grain_4mm")
_RIDGE = 1e-6


def excess_names(sequences: Sequence[str], *, zones: bool) -> list[str]:
    names = []
    for sequence in sequences:
        features = [*_LEVELS, *(_PARTNERS[each] for each in _PARTNERS if each in sequences)]
        if sequence == "t2":
            # Only the T2 is sharp enough to show a grain. Its pair with the ADC is the ADC's.
            features = [each for each in (*features, *_GRAINS) if each != _PARTNERS["adc"]]
        if zones:
            features += [f"signed_{each}" for each in features if each in _SIGNED]
        names += [f"{sequence}.{ZONED * zones}{feature}" for feature in features]
    return names


def excess_block(
    names: Iterable[str],
    contrast_of: Callable[[str], np.ndarray],
    smoother: MaskSmoother,
    peripheral: np.ndarray | None,
) -> np.ndarray:
    """A column for each of `names`, from each sequence's contrast to the gland.

    `peripheral` is each voxel's share of peripheral zone, and goes with the names for zones.
    """
    covariates = _covariates(smoother, peripheral)

    @cache
    def image(sequence: str) -> _ExcessImage:
        return _ExcessImage(contrast_of(sequence), covariates, smoother)

    @cache
    def measure(sequence: str, kind: str) -> np.ndarray:
        match kind.split("_"):
            case ["with", partner]:
                product = image(sequence).detail * image(partner).detail
                return np.sign(product) * np.sqrt(np.abs(product))
            case [size, side, "grain"]:
                return image(sequence).grain(size, side)
            case [*side_words, "share"]:
                return image(sequence).beyond(_SHARE_BEYOND_SD["_".join(side_words)])
        assert kind == "excess"
        return image(sequence).excess

    columns = []
    for name in names:
        sequence, _, feature = name.rpartition(".")
        kind, _, scale_mm = feature.removeprefix(ZONED).removesuffix("mm").rpartition("_")
        column = smoother.mean(measure(sequence, kind.removeprefix("signed_")), float(scale_mm))
        if kind.startswith("signed_"):
            assert peripheral is not None
            column *= peripheral - 0.5
        columns.append(column)
    return np.array(columns, np.float32).T


class _ExcessImage:
    """`excess` is an image less its least-squares fit to `covariates`, in SDs."""

    def __init__(self, contrast: np.ndarray, covariates: np.ndarray, smoother: MaskSmoother):
        self._covariates, self._smoother = covariates, smoother
        self.excess = _in_sd(_unexplained(contrast, covariates))

    def beyond(self, level: float) -> np.ndarray:
        """A soft step from 0 to 1 as the excess passes `level`, away from 0."""
        return 0.5 + 0.5 * np.tanh((self.excess - level) * (1.5 if level > 0 else -1.5))

    def grain(self, size: str, side: str) -> np.ndarray:
        specks = np.maximum(self._bands[size] * (1 if side == "bright" else -1), 0)
        # Bright tissue has a stronger grain, which would only repeat the level.
        terms = np.vstack([self._covariates, self._level])
        return _unexplained(specks / max(specks.mean(), FLAT_CONTRAST), terms)

    @cached_property
    def detail(self) -> np.ndarray:
        return _in_sd(self._level - self._smoother.mean(self.excess, 3.0))

    @cached_property
    def _level(self) -> np.ndarray:
        return self._smoother.mean(self.excess, 1.2)

    @cached_property
    def _bands(self) -> dict[str, np.ndarray]:
        fine, coarse = (self._smoother.mean(self.excess, (0, mm, mm)) for mm in (0.9, 1.8))
        return {"fine": self.excess - fine, "coarse": fine - coarse}


def _covariates(smoother: MaskSmoother, peripheral: np.ndarray | None) -> np.ndarray:
    """A row for each thing that sets a healthy voxel's value: the coil, the capsule, the zone."""
    rows = np.nonzero(smoother.mask)[1]
    inside = smoother.coverage(2.0)
    terms = [np.ones(len(rows)), _in_sd(rows - rows.mean()), inside, inside**2]
    if peripheral is not None:
        zone, border = smoother.mean(peripheral, 1.0), smoother.mean(peripheral, 1.5)
        terms += [zone, zone * inside, border * (1 - border)]
    return np.array(terms, float)


def _unexplained(values: np.ndarray, terms: np.ndarray) -> np.ndarray:
    # The ridge copes with terms that do not vary, as in a mask of one zone.
    gram = terms @ terms.T + _RIDGE * len(values) * np.eye(len(terms))
    return (values - np.linalg.solve(gram, terms @ values) @ terms).astype(np.float32)


def _in_sd(values: np.ndarray) -> np.ndarray:
    return values / max(values.std(), FLAT_CONTRAST)
