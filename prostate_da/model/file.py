"""The `.pda` file: a ZIP of one JSON document and plain arrays. docs/model-file.md is its spec."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from prostate_da import __version__
from prostate_da.adaptation.affine import AffineMap
from prostate_da.errors import InputError, located
from prostate_da.features.extract import feature_names
from prostate_da.features.recipe import FEATURE_VERSION, FeaturePlan, FeatureRecipe
from prostate_da.files import atomic_path
from prostate_da.model.atlas import Atlas, AtlasFeatures, AtlasStep
from prostate_da.model.calibration import Calibration
from prostate_da.model.model import Model, Origin
from prostate_da.model.scorer import Scorer

FORMAT = 2
MAX_MODEL_BYTES = 2**30
_DOCUMENT = "model.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(KeyError, ValueError, TypeError, AttributeError),
)


def save_model(path: Path, model: Model) -> None:
    recipe = asdict(model.plan.recipe)
    del recipe["excess"]  # The features' names say it.
    document = {
        "format": FORMAT,
        "written_by": f"prostate-da {__version__}",
        "feature_version": FEATURE_VERSION,
        "sequences": model.plan.sequences,
        "recipe": recipe,
        "features": model.plan.names,
        "bias": model.scorer.bias,
        "limit": model.scorer.limit,
        "calibration": asdict(model.calibration),
        "atlas_step": None,
        "threshold": model.threshold,
        "usual_profile": model.usual_profile,
        "origin": asdict(model.origin),
    }
    arrays = {**vars(model.target_map), **vars(model.scorer)}
    if step := model.atlas_step:
        document["atlas_step"] = asdict(step.features)
        parts = {**vars(step.atlas), **vars(step)}
        arrays |= {f"atlas/{name}": part for name, part in parts.items()}
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(
            zipfile.ZipInfo(_DOCUMENT), json.dumps(document, indent=1, allow_nan=False)
        )
        for name, array in arrays.items():
            if isinstance(array, np.ndarray):
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)


def load_model(path: Path) -> Model:
    with located(file=path):
        if not path.is_file():
            raise InputError("there is no such file", "Name the model.pda that `run` wrote.")
        try:
            with zipfile.ZipFile(path) as archive:
                return _read_model(archive)
        except InputError:
            raise
        except _DAMAGE as error:
            raise InputError(
                f"this is not a whole model file ({type(error).__name__}: {error})",
                "Name the model.pda that `run` wrote, or copy it again.",
            ) from error


def _read_model(archive: zipfile.ZipFile) -> Model:
    if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
        raise ValueError(f"it unpacks to over {MAX_MODEL_BYTES // 2**30} GiB")
    document = json.loads(archive.read(_DOCUMENT))
    if document["format"] not in (1, FORMAT) or document["feature_version"] != FEATURE_VERSION:
        raise InputError(
            f"the model has format {document['format']} and feature version "
            f"{document['feature_version']}; this release reads formats up to {FORMAT}, "
            f"and feature version {FEATURE_VERSION}",
            f"Upgrade to {document.get('written_by', 'a newer release')} or later.",
        )

    def array(name: str, dtype: type = np.float64) -> np.ndarray:
        values = np.load(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
        converted: np.ndarray = np.ascontiguousarray(values, dtype)
        if not (np.isfinite(values).all() and np.isfinite(converted).all()):
            raise ValueError(f"{name} is not finite")
        return converted

    recipe = FeatureRecipe(**document["recipe"])
    plan = FeaturePlan(tuple(document["sequences"]), recipe, tuple(document["features"]))
    matrix = array("matrix") if "matrix.npy" in archive.namelist() else None
    target_map = AffineMap(array("offset"), array("scale"), matrix)
    trees = array("split_features", np.uint32), array("thresholds", np.float32), array("leaves")
    scorer = Scorer(array("weights"), float(document["bias"]), document["limit"], *trees)
    calibration = document["calibration"]
    atlas_step = document["atlas_step"] if document["format"] > 1 else None
    model = Model(
        plan,
        target_map,
        scorer,
        Calibration(
            tuple(calibration["weights"]), calibration["bias"], tuple(calibration["peak_range"])
        ),
        float(document["threshold"]),
        {name: tuple(pair) for name, pair in document["usual_profile"].items()},
        Origin(**document["origin"]),
        None if atlas_step is None else _read_atlas_step(atlas_step, array),
    )
    _require_known_features(model.whole_plan, document["written_by"])
    if target_map.apply(np.zeros((1, len(plan.names)))).shape != (1, len(scorer.weights)):
        raise ValueError("its arrays do not fit its features")
    return model


def _read_atlas_step(names: dict[str, Any], array: Callable[..., np.ndarray]) -> AtlasStep:
    return AtlasStep(
        AtlasFeatures(tuple(names["places"]), tuple(names["looks"])),
        Atlas(*(array(f"atlas/{each.name}", np.float32) for each in fields(Atlas))),
        array("atlas/evidence_weights"),
        array("atlas/spread_weights"),
    )


def _require_known_features(plan: FeaturePlan, written_by: str) -> None:
    known = (feature_names(plan.sequences, plan.recipe, zones=zones) for zones in (False, True))
    unknown = set(plan.names).difference(*known)
    if plan.sequences and unknown:
        raise InputError(
            f"the model uses features that this release lacks: {', '.join(sorted(unknown))}",
            f"Upgrade to {written_by} or later.",
        )
