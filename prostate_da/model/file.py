"""The `.pda` file: a ZIP of one JSON document and plain arrays. docs/model-file.md is its spec."""

import io
import json
import zipfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from prostate_da import __version__
from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.classifier import Calibration, Classifier
from prostate_da.adaptation.scorer import Scorer
from prostate_da.errors import InputError
from prostate_da.features.corrections import Correction
from prostate_da.features.extract import feature_names
from prostate_da.features.recipe import FEATURE_VERSION, FeaturePlan, FeatureRecipe
from prostate_da.files import atomic_path
from prostate_da.model.model import Model, Origin

FORMAT = 3
MAX_MODEL_BYTES = 2**30
_DOCUMENT = "model.json"


def save_model(path: Path, model: Model) -> None:
    classifier = model.classifier
    document = {
        "format": FORMAT,
        "written_by": f"prostate-da {__version__}",
        "feature_version": FEATURE_VERSION,
        "sequences": model.plan.sequences,
        "recipe": asdict(model.plan.recipe),
        "corrections": [asdict(each) for each in model.plan.corrections],
        "features": classifier.features,
        "bias": classifier.scorer.bias,
        "limit": classifier.scorer.limit,
        "prior": classifier.prior,
        "prior_share": classifier.prior_share,
        "smoothing_mm": model.smoothing_mm,
        "calibration": asdict(model.calibration),
        "threshold": model.threshold,
        "usual_profile": model.usual_profile,
        "origin": asdict(model.origin),
    }
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        # A bare ZipInfo has a fixed date, so the same model gives the same bytes.
        archive.writestr(
            zipfile.ZipInfo(_DOCUMENT), json.dumps(document, indent=1, allow_nan=False)
        )
        for name, array in (vars(classifier.scaling) | vars(classifier.scorer)).items():
            if isinstance(array, np.ndarray):
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    np.save(member, array, allow_pickle=False)


class ModelFile:
    """An open archive. All formats share the parts that `array` and `model_with` read."""

    def __init__(self, archive: zipfile.ZipFile):
        if sum(member.file_size for member in archive.infolist()) > MAX_MODEL_BYTES:
            raise ValueError(f"it unpacks to over {MAX_MODEL_BYTES // 2**30} GiB")
        self._archive = archive
        self.document = json.loads(archive.read(_DOCUMENT), parse_constant=_refuse)

    def model(self) -> Model:
        """The model of a file in the present format."""
        document = self.document
        recipe = FeatureRecipe(**document["recipe"])
        model = self.model_with(
            recipe,
            Calibration(**{name: float(value) for name, value in document["calibration"].items()}),
            float(document["smoothing_mm"]),
            document["prior"],
            float(document["prior_share"]),
        )
        self.require_known(model.plan, feature_names(model.plan.sequences, recipe))
        corrections = tuple(
            Correction(each["sequence"], each["kind"], tuple(map(float, each["parameters"])))
            for each in document["corrections"]
        )
        if not {each.sequence for each in corrections} <= set(model.plan.sequences):
            raise ValueError("it corrects a sequence that it does not read")
        return replace(model, plan=replace(model.plan, corrections=corrections))

    def model_with(
        self,
        recipe: FeatureRecipe,
        calibration: Calibration,
        smoothing_mm: float = 0.0,
        prior: str | None = None,
        prior_share: float = 0.0,
    ) -> Model:
        document, array = self.document, self.array
        matrix = array("matrix") if "matrix.npy" in self._archive.namelist() else None
        scaling = AffineMap(array("offset"), array("scale"), matrix)
        trees = array("split_features", np.uint32), array("thresholds", np.float32), array("leaves")
        scorer = Scorer(array("weights"), float(document["bias"]), document["limit"], *trees)
        features = tuple(document["features"])
        inputs = scaling.apply(scaling.offset[None])
        is_one_each = scaling.offset.shape == scaling.scale.shape == (len(features),)
        if not is_one_each or inputs.shape != (1, len(scorer.weights)):
            raise ValueError("its arrays do not fit its features")
        classifier = Classifier(features, scaling, scorer, prior, prior_share)
        return Model(
            FeaturePlan(tuple(document["sequences"]), recipe, classifier.reads),
            classifier,
            smoothing_mm,
            calibration,
            float(document["threshold"]),
            {name: tuple(pair) for name, pair in document["usual_profile"].items()},
            Origin(**document["origin"]),
        )

    def array(self, name: str, dtype: type = np.float64) -> np.ndarray:
        values = np.load(io.BytesIO(self._archive.read(f"{name}.npy")), allow_pickle=False)
        converted: np.ndarray = np.ascontiguousarray(values, dtype)
        if not (np.isfinite(values).all() and np.isfinite(converted).all()):
            raise ValueError(f"{name} is not finite")
        return converted

    def require_known(self, plan: FeaturePlan, known: list[str]) -> None:
        if plan.sequences and (unknown := set(plan.names).difference(known)):
            raise InputError(
                f"the model uses features that this release lacks: {', '.join(sorted(unknown))}",
                f"Upgrade to {self.document['written_by']} or later.",
            )


def _refuse(constant: str) -> None:
    raise ValueError(f"it holds {constant}")
