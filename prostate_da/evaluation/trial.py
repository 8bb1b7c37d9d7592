"""The main figures of voxel scores that are held in memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prostate_da.evaluation.calibration import calibration_summary
from prostate_da.evaluation.roc import PairCounts, SortedScores


@dataclass(frozen=True, eq=False)
class Trial:
    """The probability, the truth and the volume of each labelled target voxel, by patient."""

    probability: dict[str, np.ndarray]
    truth: dict[str, np.ndarray]
    voxel_mm3: dict[str, np.ndarray]
    features_kept: int = 0
    features: int = 0
    threshold: float = 0.5

    def patient_aucs(self) -> dict[str, float]:
        """Of the patients who have both cancer and benign voxels."""
        aucs = zip(self.truth, self.pairs.patient_aucs(), strict=True)
        return {patient: value for patient, value in aucs if value is not None}

    def figures(self) -> dict[str, float]:
        """As in the report, a voxel counts by its volume. An undefined AUC is NaN."""
        calibration = calibration_summary([exam for own in self.patients for exam in own])
        return {
            "auc_per_patient": self.pairs.mean_auc().value,
            "auc_pooled": self.pairs.pooled_auc().value,
            **{name: calibration[name] for name in ("mean_probability", "cancer_rate", "brier")},
        }

    @cached_property
    def patients(self) -> list[list[SortedScores]]:
        patients = []
        for patient, truth in self.truth.items():
            scores, sizes = self.probability[patient], self.voxel_mm3[patient]
            patients.append(
                [
                    SortedScores.split(scores[sizes == size], truth[sizes == size], size)
                    for size in np.unique(sizes).tolist()
                ]
            )
        return patients

    @cached_property
    def pairs(self) -> PairCounts:
        return PairCounts.of(self.patients)
