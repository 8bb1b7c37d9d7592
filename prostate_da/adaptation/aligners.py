"""The paper's adaptation methods behind one function, `align`.

To add a method, write a function of (source, source_labels, target) and list it in `_ADAPTERS`.
It gets both tables standardised, and returns the source rows in the common space with the matrix
that takes target rows there (None if they are there already).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from prostate_da.adaptation import subspaces
from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.combat import combat
from prostate_da.errors import InputError
from prostate_da.transport import couplings
from prostate_da.transport.geometry import blocks, constant_columns
from prostate_da.transport.inputs import paired_tables

Adapted = tuple[np.ndarray, np.ndarray | None]
Adapter = Callable[[np.ndarray, np.ndarray | None, np.ndarray], Adapted]


@dataclass(frozen=True)
class Alignment:
    """Train on `source`, then classify `target_map.apply(rows)` for any target rows."""

    source: np.ndarray
    target_map: AffineMap


def _unchanged(source: np.ndarray, labels: np.ndarray | None, target: np.ndarray) -> Adapted:
    return source, None


def _ot(source: np.ndarray, labels: np.ndarray | None, target: np.ndarray) -> Adapted:
    return couplings.barycentres(couplings.exact_coupling(source, target), target), None


def _ot2(source: np.ndarray, labels: np.ndarray | None, target: np.ndarray) -> Adapted:
    return couplings.barycentres(couplings.entropic_coupling(source, target), target), None


def _ot3(source: np.ndarray, labels: np.ndarray | None, target: np.ndarray) -> Adapted:
    if labels is None or labels.shape != (len(source),):
        found = "none" if labels is None else f"an array of shape {labels.shape}"
        raise InputError(
            f"ot3 needs one label for each of the {len(source):,} source rows, and got {found}",
            "Pass the source's labels, or use ot2, which needs none.",
        )
    return couplings.barycentres(couplings.class_coupling(source, labels, target), target), None


def _coral(source: np.ndarray, labels: np.ndarray | None, target: np.ndarray) -> Adapted:
    return subspaces.coral(source, target), None


def _sa(source: np.ndarray, labels: np.ndarray | None, target: np.ndarray) -> Adapted:
    return subspaces.subspace_alignment(source, target)


def _tca(source: np.ndarray, labels: np.ndarray | None, target: np.ndarray) -> Adapted:
    projection = subspaces.transfer_components(source, target)
    return source @ projection, projection


_ADAPTERS: dict[str, Adapter] = {
    "none": _unchanged,
    "scaling": _unchanged,
    "combat": _unchanged,
    "ot": _ot,
    "ot2": _ot2,
    "ot3": _ot3,
    "coral": _coral,
    "sa": _sa,
    "tca": _tca,
}
METHODS = tuple(_ADAPTERS)
# With more features, matrix products take most of these methods' time, and float32 halves it.
_MOST_FLOAT64_FEATURES = 256
_FLOAT32_METHODS = ("ot2", "ot3", "coral", "sa", "tca")


def align(
    method: str,
    source: ArrayLike,
    source_labels: ArrayLike | None,
    target: ArrayLike,
    *,
    rescale: bool = True,
) -> Alignment:
    """Bring a labelled source and an unlabelled target into one space.

    `none` standardises both tables by the source's mean and SD, as does `combat` once it has
    harmonised the target. Every other method standardises each by its own, then adapts.
    Only `ot3` reads `source_labels`. With `rescale=False` the
    tables are centred but not divided by their SDs: for samples of domains already standardised.
    Data frames are matched by column name, here and in the map. Arrays follow the source's order.
    """
    if method not in _ADAPTERS:
        raise InputError(f"Unknown adaptation method {method!r}", f"Use {', '.join(METHODS)}.")
    are_named = hasattr(source, "columns") or hasattr(target, "columns")
    source, target, names = paired_tables(source, target)
    labels = None if source_labels is None else np.asarray(source_labels)

    harmonised = combat(source, target) if method == "combat" else None
    is_wide = method in _FLOAT32_METHODS and source.shape[1] > _MOST_FLOAT64_FEATURES
    precision = np.float32 if is_wide else np.float64
    source, offset, scale = _standardise(source, np.ones(source.shape[1]), rescale, precision)
    if harmonised:
        both = harmonised.then(AffineMap(offset, scale))
        offset, scale = both.offset, both.scale
    elif method != "none":
        target, offset, scale = _standardise(target, scale, rescale, precision)
    adapted, matrix = _ADAPTERS[method](source, labels, target)
    matrix = None if matrix is None else matrix.astype(np.float64)
    target_map = AffineMap(offset, scale, matrix, names if are_named else ())
    return Alignment(adapted.astype(np.float64, copy=False), target_map)


def _standardise(
    rows: np.ndarray, default_scale: np.ndarray, rescale: bool, precision: type[np.floating]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The z-scores, the mean and the scale, which is the default for a constant feature.

    A feature that is constant in a target sample may still vary in a new exam. The source's SD
    then keeps it in the range that the classifier knows.
    """
    mean, scale = rows.mean(axis=0, dtype=np.float64), default_scale
    constant = constant_columns(rows)
    parts = list(blocks(*rows.shape))
    if rescale:
        centred = (rows[part] - mean for part in parts)
        squares = sum(np.einsum("ij,ij->j", each, each) for each in centred)
        scale = np.where(constant, default_scale, np.sqrt(squares / len(rows)))
    scores, factor = np.empty(rows.shape, precision), np.where(constant, 0, 1 / scale)
    for part in parts:
        np.multiply(rows[part] - mean, factor, out=scores[part])
    return scores, mean, scale
