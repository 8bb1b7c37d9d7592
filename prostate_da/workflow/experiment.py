"""Trying many settings on one labelled pair of scanners, without writing maps or reports."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from prostate_da.config import Config, Settings, load_settings
from prostate_da.errors import InputError
from prostate_da.evaluation.trial import Trial
from prostate_da.files import cache_folder
from prostate_da.manifest.cohorts import read_cohorts, training_cases
from prostate_da.manifest.reading import read_manifest
from prostate_da.model.model import Model
from prostate_da.parallel import map_exams
from prostate_da.store.cache import LabelledExam
from prostate_da.store.plans import plan_study
from prostate_da.store.study import StoredStudy, store_study
from prostate_da.transport.ranking import Ranking


class Experiment:
    """Each trial fits the model that `run` would. Features and rankings are reused between them.

    Trials are scored with the target's labels, so settings chosen by them are supervised.
    """

    def __init__(
        self,
        manifest: str | Path,
        *,
        source: str | Sequence[str],
        target: str,
        cache: str | Path | None = None,
    ):
        self._source, self._target, _ = read_cohorts(read_manifest(manifest), source, target)
        if not any(record.labelled for record in self._target):
            raise InputError(
                f"no exam of {target} has labels to score by", "Use `run` to map them."
            )
        self._cache = cache_folder(cache)
        self._hashes: dict[tuple[str, str], str] = {}
        self._stored: dict[str, StoredStudy] = {}
        self._rankings: dict[tuple[str, ...], Ranking] = {}

    def trial(self, config: Config = None, *, also_train: str | Sequence[str] = ()) -> Trial:
        """The patients of the target cases `also_train` train too, and are not scored."""
        settings, trained = load_settings(config), training_cases(self._target, also_train)
        with threadpool_limits(1):
            stored = self._stored_study(settings).also_training_on(trained)
            if not any(stored.target_labels):
                raise InputError("also_train leaves no labelled patient to score by", "Name fewer.")
            ranked_by = settings.ranking_key, *trained
            fit = stored.fit(settings, ranking=self._rankings.get(ranked_by))
            model, self._rankings[ranked_by] = fit.model, fit.adapted.ranking
            labelled = [each for each in stored.target_labels if each]
            maps = map_exams(partial(_probability, model=model), labelled, "Scoring the target")
        patients = [each.exam.patient for each in labelled]
        probability = _by_patient(patients, maps)
        truth = _by_patient(patients, [each.labels() for each in labelled])
        sizes = [np.full(each.exam.voxels, each.exam.voxel_mm3) for each in labelled]
        counts = len(model.classifier.features), len(stored.plan.names)
        return Trial(probability, truth, _by_patient(patients, sizes), *counts, model.threshold)

    def _stored_study(self, settings: Settings) -> StoredStudy:
        study = plan_study(
            self._source, self._target, settings.sequences, settings.features, cache=self._cache
        )
        hashes = {
            (each.record.case, column): content
            for each in (*study.source, *study.target)
            for column, content in each.hashes.items()
        }
        # A mask may have been edited since the last trial.
        if any(self._hashes.get(cell, content) != content for cell, content in hashes.items()):
            self._stored, self._rankings = {}, {}
        self._hashes |= hashes
        if (stored_by := settings.storage_key) not in self._stored:
            self._stored[stored_by] = store_study(study, settings.lesion_labels, self._cache)
        return self._stored[stored_by]


def _probability(labelled: LabelledExam, model: Model) -> np.ndarray:
    return labelled.exam.probability(model)


def _by_patient(patients: list[str], arrays: list[np.ndarray]) -> dict[str, np.ndarray]:
    grouped = defaultdict(list)
    for patient, array in zip(patients, arrays, strict=True):
        grouped[patient].append(array)
    return {patient: np.concatenate(exams) for patient, exams in grouped.items()}
