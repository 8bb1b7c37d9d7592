"""Per-voxel prostate cancer maps that carry over from one MRI scanner to another."""

from importlib import import_module
from typing import Any

__version__ = "0.4.6"

# Loaded on first use, so that `--help` and the selector do not pay for the imaging libraries.
_HOME_MODULE = {
    "AdaptedClassifier": "adaptation.estimator",
    "Experiment": "workflow.experiment",
    "InputError": "errors",
    "OTFeatureSelector": "adaptation.selector",
    "align": "adaptation.aligners",
    "check": "workflow.check",
    "evaluate": "workflow.evaluate",
    "export_dicom": "workflow.export",
    "load_model": "model.loading",
    "match_samples": "transport.matching",
    "predict": "workflow.predict",
    "rank_features": "transport.ranking",
    "run": "workflow.run",
    "scan": "workflow.scan",
    "segment": "workflow.segment",
    "simulate": "simulation.cohort",
    "validate": "workflow.validate",
    "write_features": "workflow.features",
}
__all__ = list(_HOME_MODULE)


def __getattr__(name: str) -> Any:
    if name not in _HOME_MODULE:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_MODULE[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
