"""One patient: a gland, with or without cancer, among its neighbours in the pelvis."""

from dataclasses import dataclass

import numpy as np

from prostate_da.simulation import tissues
from prostate_da.simulation.cancer import add_cancer
from prostate_da.simulation.gland import Gland, add_texture, benign_gland
from prostate_da.simulation.lattice import Lattice, ramp
from prostate_da.simulation.populations import Patient
from prostate_da.simulation.tissues import Tissue

PERIPHERAL_LABEL, TRANSITION_LABEL = 1, 2


@dataclass(frozen=True, eq=False)
class Phantom:
    """`properties` has a volume for each field of `Tissue`."""

    lattice: Lattice
    properties: dict[str, np.ndarray]
    zones: np.ndarray
    lesions: np.ndarray


def make_phantom(lattice: Lattice, patient: Patient, rng: np.random.Generator) -> Phantom:
    gland = benign_gland(lattice, patient, rng)
    lesions, replaced = add_cancer(gland, patient, rng)
    add_texture(gland, replaced, rng)

    properties = _pelvis(gland, rng)
    outside = ramp(gland.level, 1.02, 1.08)
    for volume, own in zip(properties.values(), np.exp(gland.log_properties), strict=True):
        volume[gland.region] = own + outside * (volume[gland.region] - own)
    zones = PERIPHERAL_LABEL * gland.peripheral + TRANSITION_LABEL * gland.transition
    masks = (gland.on_lattice(mask.astype(np.uint8)) for mask in (zones, lesions))
    return Phantom(lattice, properties, *masks)


def _pelvis(gland: Gland, rng: np.random.Generator) -> dict[str, np.ndarray]:
    fine = gland.lattice.random_field(1.4, rng)
    organs = _organs(gland, fine, rng)
    labels = np.zeros(gland.lattice.shape, np.intp)
    for label, (_, where) in enumerate(organs, start=1):
        np.copyto(labels, label, where=where)
    table = np.array([tissues.FAT, *(tissue for tissue, _ in organs)], np.float32)
    properties = {name: table[:, i].take(labels) for i, name in enumerate(Tissue._fields)}
    properties["t2_ms"] *= np.exp(0.12 * fine)
    return properties


def _organs(
    gland: Gland, fine: np.ndarray, rng: np.random.Generator
) -> list[tuple[Tissue, np.ndarray]]:
    """What lies in the fat around the gland. Later entries cover earlier ones."""
    z, y, x = gland.lattice.coordinates_mm
    height, depth, width = map(float, gland.radii_mm)
    wobble = gland.lattice.random_field(7, rng)
    side = np.abs(x) + 1.2 * wobble

    around = (z / (height + 9)) ** 2 + ((y + 3) / (depth + 8)) ** 2 + (x / (width + 7)) ** 2 < 1
    vesicles = ((z - height - 4) / 9) ** 2 + ((y - 0.7 * depth) / 8) ** 2 + (
        (side - 12) / 13
    ) ** 2 < 1
    levator_mm = width + 7 + 0.25 * z - 0.011 * np.maximum(y, 0) ** 2
    obturator_mm = width + rng.uniform(10, 15) + 0.1 * z + 0.008 * y**2
    pubis = ((z + 0.6 * height) / 20) ** 2 + ((y + depth + 19) / 9) ** 2 + (x / 34) ** 2

    rectum_mm = rng.uniform(9, 15)
    from_rectum_mm = np.hypot(y - 0.9 * depth - rectum_mm - 1, 0.85 * x) + 0.8 * wobble
    bladder = ((z - height - 17) / 22) ** 2 + ((y + 0.9 * depth) / 24) ** 2 + (x / 32) ** 2
    bladder = bladder + 0.05 * wobble
    return [
        (tissues.FIBROMUSCULAR, (np.abs(fine) < 0.16) & (wobble > 0.2)),
        (tissues.VEIN, around & (fine > 0.2)),
        (tissues.FIBROMUSCULAR, around & (np.abs(fine) < 0.25)),
        (tissues.MUSCLE, (np.abs(side - levator_mm) < 2.5) & (z < 0.6 * height)),
        (tissues.MUSCLE, side > obturator_mm),
        (tissues.MUSCLE, pubis < 1.3),
        (tissues.MARROW, pubis < 1),
        (tissues.CENTRAL_ZONE, vesicles),
        (tissues.FLUID, vesicles & (fine > 0)),
        (tissues.MUSCLE, from_rectum_mm < rectum_mm),
        (tissues.BOWEL_WALL, from_rectum_mm < rectum_mm - 2),
        (tissues.STOOL, from_rectum_mm + fine < rectum_mm - 6),
        (tissues.FIBROMUSCULAR, bladder < 1),
        (tissues.FLUID, bladder < 0.68),
    ]
