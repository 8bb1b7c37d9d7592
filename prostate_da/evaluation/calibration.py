"""Whether a probability of 0.3 means cancer in about 30% of such tissue, by volume."""

from collections.abc import Sequence

import numpy as np

from prostate_da.evaluation.roc import Curve, SortedScores, class_volumes

# Finer near 0, where most voxels lie. The last bin includes 1.
BIN_STARTS = np.array([0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])


def calibration_curve(exams: Sequence[SortedScores]) -> Curve:
    """The mean probability and the cancer rate of each bin that holds a voxel."""
    voxels, volume, cancer, probability = np.zeros((4, len(BIN_STARTS)))
    for exam in exams:
        for truth, scores in ((1, exam.positives), (0, exam.negatives)):
            bins = np.digitize(scores, BIN_STARTS[1:])
            counts = np.bincount(bins, minlength=len(BIN_STARTS))
            voxels += counts
            volume += counts * exam.voxel_mm3
            cancer += counts * exam.voxel_mm3 * truth
            probability += np.bincount(bins, scores, len(BIN_STARTS)) * exam.voxel_mm3
    used = voxels > 0
    return {
        "bin_start": BIN_STARTS[used],
        "voxels": voxels[used].astype(int),
        "mean_probability": probability[used] / volume[used],
        "cancer_rate": cancer[used] / volume[used],
        "volume_mm3": volume[used],
    }


def cancer_rate(exams: Sequence[SortedScores]) -> float:
    cancer, benign = class_volumes(exams)
    return cancer / (cancer + benign)


def calibration_summary(exams: Sequence[SortedScores]) -> dict[str, float]:
    """The Brier score, beside that of giving every voxel the true cancer rate."""
    probability = squared_error = 0.0
    for exam in exams:
        for truth, stored in ((1, exam.positives), (0, exam.negatives)):
            scores = stored.astype(float)
            probability += float(scores.sum()) * exam.voxel_mm3
            squared_error += float(np.square(scores - truth).sum()) * exam.voxel_mm3
    volume, rate = sum(class_volumes(exams)), cancer_rate(exams)
    return {
        "mean_probability": probability / volume,
        "cancer_rate": rate,
        "brier": squared_error / volume,
        "brier_of_constant": rate * (1 - rate),
    }
