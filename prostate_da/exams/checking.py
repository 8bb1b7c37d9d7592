"""All that is wrong with one exam. Where loading stops at a fault, this goes on to the next."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from prostate_da.errors import Finding, InputError, located
from prostate_da.exams.exam import Anatomy, Exam
from prostate_da.exams.loading import load_anatomy, load_exam, load_lesions
from prostate_da.exams.preparing import from_images, on_plane, plane_of
from prostate_da.features.dce import analyse_dce
from prostate_da.features.profile import Profile
from prostate_da.features.recipe import FeatureRecipe
from prostate_da.imaging.labels import read_labels
from prostate_da.imaging.read import read_3d, read_diffusion, read_dynamic
from prostate_da.imaging.resample import resample
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.checks import ExamFacts, has_sequence
from prostate_da.manifest.records import ExamRecord, sources_of


@dataclass(frozen=True, eq=False)
class CheckedExam:
    """What could be read of an exam. `images` are 3D, with two time points standing for a DCE."""

    anatomy: Anatomy
    images: dict[str, np.ndarray]
    lesions: np.ndarray | None
    b_value: float | None
    profile: Profile

    def facts(self) -> ExamFacts:
        has_cancer = None if self.lesions is None else bool(self.lesions.any())
        return ExamFacts(self.anatomy.t2_hash, self.b_value, has_cancer)


def check_exam(record: ExamRecord, findings: list[Finding]) -> CheckedExam | None:
    """Errors are added to `findings`, not raised. None if the T2 or the mask cannot be used."""
    anatomy = _anatomy(record, findings)
    if anatomy is None:
        _read_each_file(record, findings)
        return None
    images, b_value, lesions = {"t2": anatomy.t2}, None, None
    profile: Profile = {}
    for exam in _exams(replace(record, zones=None), findings):
        findings += exam.findings
        profile |= _profile(exam, findings)
        b_value = exam.b_value or b_value
        images |= exam.images | _checked_dce(exam, record, findings)
        images.pop("dce", None)
    with collecting_errors(findings):
        lesions = load_lesions(record, anatomy, findings)
    return CheckedExam(anatomy, images, lesions, b_value, profile)


@contextmanager
def collecting_errors(findings: list[Finding]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        findings += error.findings


def _anatomy(record: ExamRecord, findings: list[Finding]) -> Anatomy | None:
    if record.mask is not None and "t2" in record.sequences:
        for attempt in (record, replace(record, zones=None))[: 2 if record.zones else 1]:
            with collecting_errors(findings):
                return load_anatomy(attempt, findings)
    return None


def _exams(record: ExamRecord, findings: list[Finding]) -> list[Exam]:
    """The whole exam or, if that fails, each sequence alone, so that no fault hides another."""
    names = [n for n in dict.fromkeys(["adc", *record.sequences]) if has_sequence(record, n)]
    with collecting_errors(findings):
        return [load_exam(record, names)]
    exams = []
    for name in names:
        with collecting_errors(findings):
            exams.append(load_exam(record, [name]))
    return exams


def _read_each_file(record: ExamRecord, findings: list[Finding]) -> None:
    """Without a T2 and a mask nothing can be placed, but each file can still be read."""
    grid = Grid((1, 1, 1), np.eye(4))
    readers = {"dwi": read_diffusion, "dce": read_dynamic}
    for column, source in sources_of(record).items():
        found: list[Finding] = []
        with collecting_errors(found), located(file=source):
            if column == "t2":
                grid = read_3d(source, found).grid
            elif column in readers:
                readers[column](source, found)
            elif column in record.sequences:
                read_3d(source, found, adc=column == "adc")
            elif column != "features":
                read_labels(source, grid, found)
        findings += [finding.located(file=source) for finding in found]


def _profile(exam: Exam, findings: list[Finding]) -> Profile:
    """Prepare the 3D images as a run would, which also finds motion and a misplaced ADC."""
    images = {name: image for name, image in exam.images.items() if name != "dce"}
    with collecting_errors(findings):
        prepared = from_images(Exam(exam.anatomy, images, b_value=exam.b_value), FeatureRecipe())
        findings += prepared.findings
        return prepared.profile
    return {}


def _checked_dce(exam: Exam, record: ExamRecord, findings: list[Finding]) -> dict[str, np.ndarray]:
    """Test the curve. Gives the first time point, and the one at which the gland is brightest."""
    if exam.dce is None or exam.dce_times_s is None:
        return {}
    anatomy, (dce, times_s) = exam.anatomy, (exam.dce, exam.dce_times_s)
    plane = plane_of(anatomy, FeatureRecipe.spacing_mm)
    frames = on_plane(dce, anatomy, plane)
    with collecting_errors(findings), located(file=record.sequences["dce"]):
        analyse_dce(frames, times_s, plane.mask, findings, curves=False)
    peak = int(frames[plane.mask].mean(axis=0).argmax())
    shown = {f"dce at {times_s[i]:.0f} s": Volume(dce.data[..., i], dce.grid) for i in (0, peak)}
    return {name: resample(frame, anatomy.grid, fill=None) for name, frame in shown.items()}
