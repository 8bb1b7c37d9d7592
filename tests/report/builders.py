"""Small simulated exams, in memory and as files."""

from base64 import b64decode
from dataclasses import dataclass
from io import BytesIO

import numpy as np
from PIL import Image
from scipy.special import expit

from prostate_da.evaluation.exam_results import measure_exam, search
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.outlines import Outlines
from prostate_da.features.previews import Preview
from prostate_da.files import write_csv
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.report.content import Drift, FeatureCountCurves, FeatureShift, ReportContext
from prostate_da.report.exams import draw_exam

# Axes run towards superior, posterior and left.
GRID = Grid(
    (6, 24, 30), np.array([[0, 0, 1, -15], [0, 1, 0, 4], [3, 0, 0, -20], [0, 0, 0, 1]], float)
)
THRESHOLD = 0.3


@dataclass
class ScoredExam:
    """`probability`, `weaker` and `lesions` are 3D. Any lesion lies on the patient's left."""

    case: str
    patient: str
    anatomy: Anatomy
    probability: np.ndarray
    weaker: np.ndarray
    lesions: np.ndarray | None

    def reported(self, scratch):
        mask = self.anatomy.mask
        scores = {"ours": self.probability[mask], "weaker": self.weaker[mask]}
        outlines = None if self.lesions is None else Outlines.of(self.lesions)
        exam = self.case, self.patient, self.anatomy, scores, outlines
        result = measure_exam(*exam, threshold=THRESHOLD, scratch=scratch)
        shown = self.anatomy, scores["ours"], self.lesions, scratch
        detections = search(self.anatomy, scores["ours"])[0]
        return draw_exam(result, *shown, detections=detections, previews=self.previews())

    def previews(self):
        """On 2 mm pixels. ADC is 800 where the probability passes the threshold, or else 1500."""
        levels = np.where(self.probability[:, 2::2, 4::2] > THRESHOLD, 80, 150).astype(np.uint8)
        pictures = {"adc": levels, "dwi": 230 - levels, "dce": levels // 2}
        return {name: Preview(each, (0, 2550), (2, 4), 2) for name, each in pictures.items()}


def scored_exam(seed, *, case=None, patient=None, cancer=True, labelled=True):
    rng = np.random.default_rng(seed)
    mask, lesions = np.zeros((2, *GRID.shape), bool)
    mask[1:5, 3:21, 3:27] = True
    lesions[2:4, 8 : rng.integers(14, 19), 18:24] = cancer
    zones = np.where(np.indices(GRID.shape)[1] >= 12, 1, 2).astype(np.uint8) * mask
    logits = rng.normal(rng.uniform(3, 4) * lesions + rng.normal(-4, 0.3), 0.9)
    # Rounded, so that there are ties.
    probability = (expit(logits).round(3) * mask).astype(np.float32)
    weaker = rng.normal(logits, 2).astype(np.float32)
    t2 = rng.normal(300, 20, GRID.shape).astype(np.float32)
    case = case or f"case-{seed}"
    anatomy = Anatomy(GRID, GRID, t2, mask, zones)
    return ScoredExam(
        case, patient or case, anatomy, probability, weaker, lesions if labelled else None
    )


def cohort():
    """Eight patients: one with two exams, one benign and one unlabelled."""
    return [
        *(scored_exam(seed) for seed in range(5)),
        *(scored_exam(seed, patient="twice") for seed in (5, 6)),
        scored_exam(7, cancer=False),
        scored_exam(8, labelled=False),
    ]


def run_context(names=("t2.value", "t2.entropy", "adc.value", "adc.entropy"), **changes):
    """The last feature is constant and the least stable."""
    rng = np.random.default_rng(0)
    stability = np.array([0.2, 0.1, 0.24, 0.0])
    source, target = rng.normal(size=(2, 200, 4)) * [1, 1, 1, 0]
    shift = FeatureShift(
        names=names,
        families=["intensity", "Haralick"] * 2,
        stability=stability,
        stability_sd=stability / 10,
        selected=stability > 0.15,
        coupling=np.diag(stability),
        chance_limit=0.8,
        usefulness=np.array([0.5, 0.1, 0.9, np.nan]),
        retained=np.array([0.97, 0.43, 1.02, 0.0]),
        source_sample=source,
        target_sample=target + np.array([0, 2, 0, 0]),
    )
    fields = {
        "source": "1.5T",
        "target": "3T",
        "target_simulated": True,
        "drift": {"case-2": Drift(4.5, True, "its ADC is noisy"), "case-3": Drift(0.5, False)},
        "zone_names": {1: "peripheral zone"},
        "shift": shift,
        "feature_counts": FeatureCountCurves([1, 4], [0.8, 0.9], [None, 0.9], [0.7, 0.9]),
    }
    return ReportContext(**fields | changes)


def write_study(folder, exams, scanners=None):
    """Write the exams and folder/manifest.csv, and return its path."""
    rows = []
    for exam, scanner in zip(exams, scanners or ["3T"] * len(exams), strict=True):
        arrays = {"t2": exam.anatomy.t2, "mask": exam.anatomy.mask.astype(np.uint8)}
        if exam.lesions is not None:
            arrays["lesions"] = exam.lesions.astype(np.uint8)
        paths = {column: f"{exam.case}/{column}.nii.gz" for column in arrays}
        for column, array in arrays.items():
            write_nifti(folder / paths[column], Volume(array, GRID))
        cells = [paths.get(column, "") for column in ("t2", "mask", "lesions")]
        rows.append([exam.case, exam.patient, scanner, *cells, "yes"])
    header = ["case", "patient", "scanner", "t2", "mask", "lesions", "simulated"]
    write_csv(folder / "manifest.csv", header, rows)
    return folder / "manifest.csv"


def write_maps(folder, exams, scores="probability", ending="_probability.nii.gz"):
    for exam in exams:
        write_nifti(folder / f"{exam.case}{ending}", Volume(getattr(exam, scores), GRID))
    return folder


def levels_of(layer):
    """One of the viewer's pictures, as (slice, row, column)."""
    image = Image.open(BytesIO(b64decode(layer["url"].partition(",")[2])))
    return np.asarray(image, float).reshape(-1, layer["rows"], layer["columns"])
