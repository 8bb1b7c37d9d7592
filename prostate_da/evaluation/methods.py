"""The figures by which methods are compared, and their paired differences."""

from dataclasses import dataclass

from prostate_da.evaluation.detection import detection_statistics
from prostate_da.evaluation.exam_results import Patients
from prostate_da.evaluation.intervals import Json, Statistic
from prostate_da.evaluation.roc import PairCounts

NO_CANCER = "no voxel is labelled as cancer"
ALL_CANCER = "every voxel is labelled as cancer"
NO_LESION = "no exam has a lesion"


@dataclass(frozen=True, eq=False)
class Figures:
    """`detection` is empty where some score is no probability."""

    auc_pooled: Statistic
    auc_per_patient: Statistic
    detection: dict[str, Statistic]
    why_no_auc: str

    @classmethod
    def of(cls, patients: Patients, method: str, pairs: PairCounts) -> Figures:
        detection = {}
        if all(method in exam.detections for exams in patients.values() for exam in exams):
            detection = detection_statistics(
                [[exam.detections[method] for exam in exams] for exams in patients.values()]
            )
        return cls(pairs.pooled_auc(), pairs.mean_auc(), detection, why_no_auc(pairs))

    def __sub__(self, other: Figures) -> Figures:
        return Figures(
            self.auc_pooled - other.auc_pooled,
            self.auc_per_patient - other.auc_per_patient,
            {name: self.detection[name] - each for name, each in other.detection.items()}
            if self.detection
            else {},
            self.why_no_auc,
        )

    def estimates(self) -> Json:
        has_lesions = self.detection and self.detection["average_precision"].patients
        why = "every patient has cancer" if has_lesions else NO_LESION
        return {
            "auc_pooled": self.auc_pooled.estimate(self.why_no_auc),
            "auc_per_patient": self.auc_per_patient.estimate(self.why_no_auc),
            "detection": {n: each.estimate(why) for n, each in self.detection.items()} or None,
        }


def why_no_auc(pairs: PairCounts) -> str:
    if not pairs.positives.any():
        return NO_CANCER
    if not pairs.negatives.any():
        return ALL_CANCER
    return "no patient has both cancer and benign voxels"
