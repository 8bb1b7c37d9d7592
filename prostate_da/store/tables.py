"""Whole feature tables in a scratch folder, for a job that fits many models to the same exams."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from uuid import uuid4

import numpy as np

from prostate_da.features.recipe import FeaturePlan
from prostate_da.parallel import map_naming_all_faults
from prostate_da.store.cache import StoredExam
from prostate_da.store.study import StoredStudy

MOST_TABLE_GB = 10


@dataclass(frozen=True, kw_only=True)
class _TabledExam(StoredExam):
    plan: FeaturePlan
    table_file: Path

    def table(self, plan: FeaturePlan, rows: np.ndarray | None = None) -> np.ndarray:
        if replace(plan, names=self.plan.names) != self.plan:
            return super().table(plan, rows)
        table = np.load(self.table_file, mmap_mode="r").view(np.ndarray)
        columns = [self.plan.names.index(name) for name in plan.names]
        return (table if rows is None else table[rows]).take(columns, axis=1)


def with_target_tables(study: StoredStudy, scratch: Path, scheduler: str | None) -> StoredStudy:
    """The study with its target's features computed once, for as many exams as fit the limit."""
    sizes = np.cumsum([exam.voxels for exam in study.target]) * len(study.plan.names) * 4
    fitting = np.count_nonzero(sizes <= MOST_TABLE_GB * 1e9)
    task = partial(_tabled, plan=study.plan, scratch=scratch)
    tabled = map_naming_all_faults(task, study.target[:fitting], "Computing features", scheduler)
    exams = [*tabled, *study.target[fitting:]]
    pairs = zip(study.target_labels, exams, strict=True)
    labels = [labelled and replace(labelled, exam=exam) for labelled, exam in pairs]
    return replace(study, target=exams, target_labels=labels)


def _tabled(exam: StoredExam, plan: FeaturePlan, scratch: Path) -> StoredExam:
    path = scratch / f"{uuid4().hex}.npy"
    np.save(path, exam.table(plan))
    return _TabledExam(**vars(exam), plan=plan, table_file=path)
