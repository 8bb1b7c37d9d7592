"""Cross-validation within each scanner, and every scanner against the others."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from threadpoolctl import threadpool_limits

from prostate_da import __version__
from prostate_da.config import Config, Settings, load_settings
from prostate_da.errors import Finding, InputError, listed
from prostate_da.evaluation.exam_results import ExamResult
from prostate_da.evaluation.splits import Cell, Split, labelled_scanners, plan_cells
from prostate_da.evaluation.validation import (
    ADAPTED,
    UNADAPTED,
    MeasuredCell,
    compare_cells,
    measure_cell,
    score_exam,
    without_adaptation,
)
from prostate_da.export.job_folder import require_no_job
from prostate_da.files import cache_folder, require_writable
from prostate_da.manifest.checks import differing_b_values
from prostate_da.manifest.reading import read_manifest
from prostate_da.outputs import staged_output
from prostate_da.parallel import map_exams
from prostate_da.progress import progress
from prostate_da.report.summary import grouped_findings
from prostate_da.report.validation import VALIDATION_FILES, scanner_rows, write_validation
from prostate_da.segmentation.blank_masks import copy_masks
from prostate_da.store.plans import plan_study
from prostate_da.store.study import store_study
from prostate_da.store.tables import with_target_tables


@dataclass(frozen=True)
class Validation:
    """`table` has the rows of scanners.csv, and `metrics` the content of validation.json."""

    table: list[dict[str, Any]]
    metrics: dict[str, Any]
    findings: list[Finding]


def validate(
    manifest: str | Path,
    out: str | Path,
    *,
    folds: int = 5,
    config: Config = None,
    scheduler: str | None = None,
    cache: str | Path | None = None,
    overwrite: bool = False,
) -> Validation:
    """Measure what a change of scanner costs and what adaptation wins back, and report in `out`.

    `folds` is for the cross-validation within each scanner. The other options are those of `run`.
    """
    if not isinstance(folds, int) or folds < 2:
        raise InputError(f"folds is {folds!r}; expected a whole number from 2", "The default is 5.")
    settings, out, cache = load_settings(config), Path(out).absolute(), cache_folder(cache)
    require_no_job(out)
    require_writable(cache, "--cache")
    rows = read_manifest(manifest)
    findings = list(rows.findings)
    records = labelled_scanners(rows.exams, findings)
    with (
        staged_output(out, "validate", overwrite=overwrite, wait=False) as output,
        # In the output folder, which a cluster's workers can reach too.
        TemporaryDirectory(dir=output.staging) as scratch,
        threadpool_limits(1),
    ):
        output.reserve(VALIDATION_FILES)
        study = plan_study([], records, settings.sequences, settings.features, scheduler, cache)
        copy_masks([each.record for each in study.target], output)
        stored = store_study(study, settings.lesion_labels, cache, scheduler)
        findings += [*study.findings, *stored.findings]
        findings += differing_b_values((e.case, e.scanner, e.b_value) for e in stored.target)
        stored = with_target_tables(stored, Path(scratch), scheduler)
        cells = plan_cells(stored, folds, settings.seed, findings)
        measured = _measure(cells, settings, Path(scratch), scheduler, findings)
        metrics = {
            "version": __version__,
            "simulated": any(record.simulated for record in records),
            "folds": folds,
            "sequences": list(stored.plan.sequences),
            **compare_cells(measured),
            "findings": grouped_findings(findings),
            "settings": settings.model_dump(mode="json"),
        }
        write_validation(output.staging, metrics)
    return Validation(scanner_rows(metrics), metrics, findings)


def _measure(
    cells: list[Cell],
    settings: Settings,
    folder: Path,
    scheduler: str | None,
    findings: list[Finding],
) -> list[MeasuredCell]:
    measured, cells_of_finding = [], defaultdict(list)
    with progress("Fitting and scoring models", sum(len(cell.splits) for cell in cells)) as advance:
        for cell in cells:
            with TemporaryDirectory(dir=folder) as scratch:
                exams = []
                for split in cell.splits:
                    scored, found = _fit_and_score(cell, split, settings, Path(scratch), scheduler)
                    exams += scored
                    for finding in found:
                        cells_of_finding[finding].append(cell.name)
                    advance()
                measured.append(measure_cell(cell, exams))
    findings += [
        replace(finding, message=f"{listed(dict.fromkeys(names))}: {finding.message}")
        for finding, names in cells_of_finding.items()
    ]
    return measured


def _fit_and_score(
    cell: Cell, split: Split, settings: Settings, scratch: Path, scheduler: str | None
) -> tuple[list[ExamResult], list[Finding]]:
    is_within = cell.kind == "within"
    fit = split.study.fit(without_adaptation(settings) if is_within else settings, scheduler)
    models = {ADAPTED: fit.model}
    if not is_within:
        models[UNADAPTED] = split.study.baselines(fit, settings, scheduler)[UNADAPTED]
    score = partial(score_exam, models=models, scratch=scratch)
    return map_exams(score, split.scored, None, scheduler), fit.findings
