"""A few numbers that tell what kind of images an exam holds. Drift is measured on them."""

import math
from itertools import combinations

import numpy as np

from prostate_da.features.corrections import log_signal_model, shading_terms
from prostate_da.features.polarity import gland_brightness
from prostate_da.imaging.geometry import nonzero_box

# name -> (value, the least change in it that means anything)
Profile = dict[str, tuple[float, float]]
ADC_LEVEL = "adc level"
DWI_BRIGHTNESS = "dwi brightness of the gland"
_SHADING_STEP = 7


def image_profile(images: dict[str, np.ndarray], mask: np.ndarray) -> Profile:
    """Of images on the working plane. A DCE's last frame stands for it."""
    profile: Profile = {}
    values, box = {}, nonzero_box(mask, (0, 1, 1))
    for sequence, image in images.items():
        values[sequence] = image[mask].astype(float)
        low, median, high = np.percentile(values[sequence], [10, 50, 90])
        level = abs(median) + (high - low) or 1.0
        # Blind to edges along either axis and to gradients, so mostly noise is left.
        ripple = np.diff(np.diff(np.pad(image[box], ((0, 0), (1, 1), (1, 1)), "edge"), 2, 1), 2, 2)
        noise = np.abs(ripple[mask[box]]).mean(dtype=float) / level
        profile[f"{sequence} level"] = (float(np.log(level)), 0.1 if sequence == "adc" else 0.3)
        profile[f"{sequence} contrast"] = (float(np.log((high - low) / level + 0.01)), 0.15)
        profile[f"{sequence} noise"] = (float(np.log(noise + 0.001)), 0.15)
    if "dwi" in images:
        profile[DWI_BRIGHTNESS] = (gland_brightness(images["dwi"], mask), 0.2)
    if "t2" in images:  # An endorectal coil brightens the back of the gland.
        some = {name: each[::_SHADING_STEP] for name, each in values.items()}
        terms = [term[mask][::_SHADING_STEP] for term in shading_terms(mask)]
        profile["t2 shading"] = (float(log_signal_model(some, terms, "t2")[0]), 0.06)
    for first, second in combinations(values, 2):
        varies = values[first].std() > 0 and values[second].std() > 0
        pearson = np.corrcoef(values[first], values[second])[0, 1] if varies else 0.0
        likeness = float(np.arctanh(0.999 * pearson))
        profile[f"correlation of {first} with {second}"] = (likeness, 0.2)
    return profile


def correlation(profile: Profile, first: str, second: str) -> float:
    """Of two sequences in the mask. 0 unless the exam has both."""
    names = f"correlation of {first} with {second}", f"correlation of {second} with {first}"
    return sum(math.tanh(profile[name][0]) for name in names if name in profile)


def table_profile(names: list[str], table: np.ndarray) -> Profile:
    """For features computed elsewhere, where there are no images to look at."""
    means, sds = table.mean(axis=0, dtype=float), table.std(axis=0, dtype=float)
    return {
        f"mean of {name}": (float(mean), float(sd) / 2)
        for name, mean, sd in zip(names, means, sds, strict=True)
    }
