"""The prostate: its outline, zones, normal structures and benign look-alikes of cancer."""

from dataclasses import dataclass

import numpy as np

from prostate_da.simulation import tissues
from prostate_da.simulation.lattice import Lattice, ramp
from prostate_da.simulation.populations import Patient
from prostate_da.simulation.tissues import Tissue

# Superior, posterior and left half-axes of a gland of unit mean radius.
PROPORTIONS = np.array([0.98, 0.87, 1.17])
TYPICAL_VOLUME_MM3 = 28_000


def mean_radius_mm(volume_mm3: float) -> float:
    return float(np.cbrt(volume_mm3 * 3 / (4 * np.pi)))


@dataclass(eq=False)
class Gland:
    """The phantom's voxels in and just around the gland, as flat arrays with voxels last."""

    lattice: Lattice
    region: np.ndarray
    radii_mm: np.ndarray
    position_mm: np.ndarray
    level: np.ndarray  # 0 at the centre, 1 on the capsule
    inner_level: np.ndarray  # 1 on the border of the transition zone
    log_properties: np.ndarray

    @property
    def inside(self) -> np.ndarray:
        return self.level <= 1

    @property
    def peripheral(self) -> np.ndarray:
        return self.inside & (self.inner_level > 1)

    @property
    def transition(self) -> np.ndarray:
        return self.inside & (self.inner_level <= 1)

    def field(self, scale_mm: float, rng: np.random.Generator) -> np.ndarray:
        return self.lattice.random_field(scale_mm, rng)[self.region]

    def random_point_mm(self, where: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.position_mm[:, rng.choice(np.flatnonzero(where))]

    def distance(self, centre_mm: np.ndarray, radii_mm: np.ndarray) -> np.ndarray:
        """Each voxel's distance from a point, 1 on the ellipsoid of these radii."""
        offset = self.position_mm - np.asarray(centre_mm, np.float32)[:, None]
        offset /= np.asarray(radii_mm, np.float32)[:, None]
        return np.sqrt(np.einsum("ij,ij->j", offset, offset))

    def blend(self, log_tissue: np.ndarray, share: np.ndarray) -> None:
        """Replace a share of each voxel by another tissue."""
        at = np.flatnonzero(share)
        present = self.log_properties[:, at]
        self.log_properties[:, at] = present + share[at] * (log_tissue[:, None] - present)

    def modulate(self, effect: Tissue, amount: np.ndarray) -> None:
        self.log_properties += np.array(effect, np.float32)[:, None] * amount

    def on_lattice(self, values: np.ndarray) -> np.ndarray:
        volume = np.zeros(self.lattice.shape, values.dtype)
        volume[self.region] = values
        return volume


def benign_gland(lattice: Lattice, patient: Patient, rng: np.random.Generator) -> Gland:
    gland = _outline(lattice, patient.gland_mm3, rng)
    _add_zones(gland, patient, rng)
    _add_nodules(gland, patient, rng)
    _add_prostatitis(gland, rng)
    _add_normal_dark_structures(gland, patient, rng)
    _add_urethra_cysts_and_stones(gland, rng)
    return gland


def _outline(lattice: Lattice, volume_mm3: float, rng: np.random.Generator) -> Gland:
    radii_mm = mean_radius_mm(volume_mm3) * PROPORTIONS * rng.lognormal(0, 0.06, 3)
    z, y, x = (
        axis / float(radius) for axis, radius in zip(lattice.coordinates_mm, radii_mm, strict=True)
    )
    taper = 1 + 0.2 * np.clip(z, -1, 1)  # narrow at the apex
    width = taper * (1 + 0.18 * np.clip(y, -1, 1))  # and in front
    rectal_groove = 0.2 * np.exp(-((x / 0.45) ** 2)) * ramp(y, 0, 1)
    level = np.sqrt(z**2 + (y / taper + rectal_groove) ** 2 + (x / width) ** 2)
    level *= 1 + 0.03 * lattice.random_field(10, rng)
    voxels = round(volume_mm3 / np.prod(lattice.spacing_mm))
    level /= np.partition(level.ravel(), voxels)[voxels]

    region = level < 1.08
    indices = np.nonzero(region)
    position_mm = np.stack([axis[at] for axis, at in zip(lattice.axes_mm, indices, strict=True)])
    level = level[region]
    properties = np.zeros((len(Tissue._fields), level.size), np.float32)
    return Gland(lattice, region, radii_mm, position_mm, level, np.ones_like(level), properties)


def _add_zones(gland: Gland, patient: Patient, rng: np.random.Generator) -> None:
    # Glands grow by their transition zone.
    usual = 0.47 + 0.25 * np.log(patient.gland_mm3 / TYPICAL_VOLUME_MM3)
    share = np.clip(rng.normal(usual, 0.06), 0.25, 0.85 if patient.aged else 0.7)
    level = gland.distance(gland.radii_mm * [0.2, -0.35, 0], gland.radii_mm * [1.1, 1.05, 0.85])
    level *= 1 + 0.05 * gland.field(6, rng)
    gland.inner_level = level / np.quantile(level[gland.inside], float(share))

    gland.log_properties[:] = tissues.varied(tissues.PERIPHERAL_ZONE, rng)[:, None]
    septa = ramp(np.abs(gland.field(3.5, rng)), 0.35, 0.0) * ramp(gland.field(6, rng), -1, 1)
    gland.blend(tissues.log_values(tissues.CENTRAL_ZONE), rng.uniform(0.2, 0.8) * septa)
    gland.blend(tissues.varied(tissues.TRANSITION_ZONE, rng), ramp(gland.inner_level, 1.03, 0.97))


def _add_nodules(gland: Gland, patient: Patient, rng: np.random.Generator) -> None:
    """Benign hyperplasia: round nodules in thin dark capsules, some as dark as cancer."""
    confined = ramp(gland.inner_level, 1.05, 0.95)
    centres = gland.transition & (gland.inner_level < 0.85)
    warp = 1 + 0.1 * gland.field(3, rng)
    typical_radius_mm = 5.0 if patient.aged else 4.0
    for _ in range(rng.poisson(13 * patient.gland_mm3 / TYPICAL_VOLUME_MM3)):
        radii_mm = rng.lognormal(np.log(typical_radius_mm), 0.35) * rng.lognormal(0, 0.12, 3)
        level = gland.distance(gland.random_point_mm(centres, rng), radii_mm) * warp
        kind = tissues.STROMAL_NODULE if rng.random() < 0.4 else tissues.GLANDULAR_NODULE
        gland.blend(tissues.varied(kind, rng), confined * ramp(level, 1.05, 0.85))
        capsule = ramp(np.abs(level - 1) * float(radii_mm.mean()), 0.9, 0.1)
        gland.blend(tissues.log_values(tissues.FIBROMUSCULAR), 0.5 * confined * capsule)


def _add_prostatitis(gland: Gland, rng: np.random.Generator) -> None:
    """Diffuse change of the peripheral zone, and a few ill-defined patches."""
    confined = ramp(gland.inner_level, 0.95, 1.05)
    patchy = gland.field(4, rng)
    diffuse = rng.beta(1.0, 2.5) * ramp(patchy, -1.5, 1.0)
    gland.blend(tissues.varied(tissues.PROSTATITIS, rng), confined * diffuse)
    for _ in range(rng.poisson(1.5)):
        radii_mm = rng.lognormal(np.log(7.0), 0.35, 3)
        level = gland.distance(gland.random_point_mm(gland.peripheral, rng), radii_mm)
        share = rng.uniform(0.6, 1.0) * ramp(level - 0.2 * patchy, 1.3, 0.6)
        gland.blend(tissues.varied(tissues.PROSTATITIS, rng), confined * share)


def _add_normal_dark_structures(gland: Gland, patient: Patient, rng: np.random.Generator) -> None:
    radii_mm = gland.radii_mm
    central_zone = gland.distance(radii_mm * [0.8, 0.5, 0], radii_mm * [0.55, 0.42, 0.5])
    gland.blend(tissues.varied(tissues.CENTRAL_ZONE, rng), ramp(central_zone, 1.2, 0.7))

    stroma = tissues.varied(tissues.FIBROMUSCULAR, rng)
    depth = rng.uniform(0.25, 0.5)
    anterior = gland.distance(radii_mm * [0.2, -1.0, 0], radii_mm * [1.1, depth, 0.5])
    anterior_stroma = tissues.varied(tissues.DENSE_STROMA, rng) if patient.aged else stroma
    gland.blend(anterior_stroma, ramp(anterior, 1.25, 0.75))
    pseudocapsule = ramp(np.abs(gland.inner_level - 1), 0.09, 0.01)
    gland.blend(stroma, rng.uniform(0.3, 0.8) * pseudocapsule)
    gland.blend(stroma, 0.8 * ramp(gland.level, 0.97, 1.02))


def _add_urethra_cysts_and_stones(gland: Gland, rng: np.random.Generator) -> None:
    z, y, x = gland.position_mm
    height, depth = float(gland.radii_mm[0]), float(gland.radii_mm[1])
    # The urethra enters in front, and bends furthest back at the verumontanum.
    course_mm = depth * (0.15 - 0.45 * (z / height + 0.2) ** 2)
    from_urethra_mm = np.hypot(0.7 * (y - course_mm), x - rng.normal(0, 0.7))
    gland.blend(tissues.log_values(tissues.FIBROMUSCULAR), 0.7 * ramp(from_urethra_mm, 4.0, 2.0))
    gland.blend(tissues.log_values(tissues.FLUID), 0.6 * ramp(from_urethra_mm, 1.8, 0.6))
    for tissue, mean_count in ((tissues.FLUID, 2.0), (tissues.CALCIFICATION, 1.0)):
        for _ in range(rng.poisson(mean_count)):
            centre_mm = gland.random_point_mm(gland.transition, rng)
            level = gland.distance(centre_mm, rng.uniform(1.2, 2.6, 3))
            gland.blend(tissues.log_values(tissue), ramp(level, 1.2, 0.7))


def add_texture(gland: Gland, cancer_share: np.ndarray, rng: np.random.Generator) -> None:
    """Variation within each tissue. Cancer erases the glandular pattern that it replaces."""
    fine = (0.45 + 0.45 * ramp(gland.inner_level, 1.05, 0.95)) * gland.field(1.1, rng)
    lumen = (fine + 0.55 * gland.field(3.5, rng)) * (1 - 0.55 * cancer_share)
    gland.log_properties += rng.normal(0.0, tissues.WHOLE_GLAND).astype(np.float32)[:, None]
    gland.modulate(tissues.WITH_LUMEN, lumen)
    gland.modulate(tissues.WITH_PERFUSION, gland.field(4, rng))
    gland.modulate(tissues.WITH_CELLULARITY, gland.field(4, rng))
