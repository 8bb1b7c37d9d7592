"""From an exam as loaded to the little that its features are computed from."""

from dataclasses import dataclass, field, replace

import numpy as np

from prostate_da.errors import Finding, located
from prostate_da.exams.exam import Anatomy, Exam
from prostate_da.exams.loading import load_exam
from prostate_da.exams.low_b import low_b_findings
from prostate_da.features.corrections import Correction, corrected
from prostate_da.features.dce import analyse_dce
from prostate_da.features.fading import find_fade
from prostate_da.features.images import WorkingImages
from prostate_da.features.motion import without_motion
from prostate_da.features.plane import WorkingPlane
from prostate_da.features.previews import Preview, previews_of
from prostate_da.features.profile import Profile, image_profile, table_profile
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.features.windows import require_ordinary_values
from prostate_da.imaging.resample import resample
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.records import ExamRecord


@dataclass(frozen=True, eq=False)
class PreparedExam:
    """`images` and the DCE's `curves` are on the working plane, as `WorkingImages` takes them.

    An exam with features computed elsewhere has `table` and `table_names` in their place.
    `margin` is as in `Exam`, and `moved_mm` the furthest that any sequence was moved. If it
    `is_faded`, its high-b image is evened out once a scanner's corrections have had their turn.
    """

    anatomy: Anatomy
    profile: Profile
    findings: list[Finding]
    b_value: float | None
    plane: WorkingPlane
    images: dict[str, np.ndarray]
    curves: np.ndarray | None = None
    table: np.ndarray | None = None
    table_names: tuple[str, ...] = ()
    margin: np.ndarray | None = None
    moved_mm: float = 0.0
    is_faded: bool = False
    _working: dict[tuple[Correction, ...], WorkingImages] = field(default_factory=dict, init=False)

    def working_images(self, corrections: tuple[Correction, ...] = ()) -> WorkingImages:
        """They are kept, with what is derived from them, for as long as this exam is."""
        if corrections not in self._working:
            images = corrected(self.images, corrections, self.plane.mask, self.plane.spacing_mm)
            if self.is_faded and (fade := find_fade(images, self.plane)):
                images["dwi"] = images["dwi"] / fade.gain
            self._working[corrections] = WorkingImages(self.plane, images, self.curves)
        return self._working[corrections]

    def acquired_images(self) -> WorkingImages:
        """With any fade left in."""
        return WorkingImages(self.plane, self.images) if self.is_faded else self.working_images()

    def previews(self) -> dict[str, Preview]:
        return previews_of(self.acquired_images()) if self.images else {}


def prepare_exam(record: ExamRecord, plan: FeaturePlan) -> PreparedExam:
    with located(case=record.case):
        if plan.sequences:
            return from_images(load_exam(record, plan.sequences), plan.recipe)
        from prostate_da.exams.feature_files import read_feature_file  # It loads pandas.

        findings: list[Finding] = []
        anatomy, names, table = read_feature_file(record, plan.names, findings)
        profile = table_profile(list(names), table)
        plane = plane_of(anatomy, plan.recipe.spacing_mm)
        return PreparedExam(anatomy, profile, findings, None, plane, {}, None, table, names)


def plane_of(anatomy: Anatomy, spacing_mm: float) -> WorkingPlane:
    return WorkingPlane(anatomy.mask, anatomy.grid.spacing_mm, spacing_mm)


def on_plane(volume: Volume, anatomy: Anatomy, plane: WorkingPlane) -> np.ndarray:
    return resample(volume, working_grid(anatomy, plane), fill=None)


def working_grid(anatomy: Anatomy, plane: WorkingPlane) -> Grid:
    return Grid(plane.shape, anatomy.grid.affine * [1, *plane.steps, 1])


def from_images(exam: Exam, recipe: FeatureRecipe) -> PreparedExam:
    anatomy, findings, curves = exam.anatomy, list(exam.findings), None
    plane = plane_of(anatomy, recipe.spacing_mm)
    images = {name: plane.resample(image) for name, image in exam.images.items()}
    if exam.dce is not None:
        images["dce"] = on_plane(exam.dce, anatomy, plane)
    for image in images.values():
        require_ordinary_values(image)
    moved_mm: dict[str, float] = {}
    if recipe.register:
        images, moved_mm = without_motion(images, plane, findings)
    if fade := find_fade(images, plane):
        findings.append(fade.finding(is_evened=recipe.register))
    shown = dict(images)
    if exam.dce_times_s is not None:
        shown["dce"] = images["dce"][..., -1]
        images["dce"], curves = analyse_dce(images["dce"], exam.dce_times_s, plane.mask, findings)
    profile = image_profile(shown, plane.mask)
    findings += low_b_findings(profile, exam.b_value)
    return PreparedExam(
        replace(anatomy, adc=None),
        profile,
        findings,
        exam.b_value,
        plane,
        images,
        curves,
        margin=exam.margin,
        moved_mm=max(moved_mm.values(), default=0.0),
        is_faded=bool(fade and recipe.register),
    )
