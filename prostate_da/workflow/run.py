"""The main job: train on one scanner, adapt to another, and map and report on its exams."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from prostate_da import __version__
from prostate_da.config import Config, Settings, load_settings
from prostate_da.errors import Finding, raise_errors
from prostate_da.evaluation.held_out import source_held_out
from prostate_da.exams.map_names import probability_path
from prostate_da.export.caveats import notice
from prostate_da.export.job_folder import claimed, exported_names, model_facts
from prostate_da.files import cache_folder, require_writable
from prostate_da.manifest.checks import differing_b_values
from prostate_da.manifest.cohorts import read_cohorts, training_cases
from prostate_da.manifest.reading import read_manifest
from prostate_da.model.drift import drift_findings, drift_of
from prostate_da.model.file import save_model
from prostate_da.model.scanner_change import scanner_change
from prostate_da.report import of_run
from prostate_da.report.content import ReportContext
from prostate_da.report.summary import grouped_findings
from prostate_da.report.write import report_names
from prostate_da.segmentation.blank_masks import copy_masks
from prostate_da.store.plans import Study, plan_study
from prostate_da.store.study import store_study
from prostate_da.workflow.export import export_job
from prostate_da.workflow.run_maps import map_and_report

_LIBRARIES = "numpy", "scipy", "scikit-learn", "POT", "numba", "nibabel", "pydicom", "SimpleITK"


@dataclass(frozen=True)
class RunResult:
    """`metrics` is the content of metrics.json, or None if no target exam is labelled."""

    out: Path
    maps: dict[str, Path]
    selected_features: list[str]
    metrics: dict[str, Any] | None
    findings: list[Finding]
    pipeline: list[str]
    source_held_out: dict[str, Any]
    notice: str
    scanner_change: str


def run(
    manifest: str | Path,
    *,
    source: str | Sequence[str],
    target: str,
    out: str | Path,
    also_train: str | Sequence[str] = (),
    config: Config = None,
    scheduler: str | None = None,
    cache: str | Path | None = None,
    dicom: bool = False,
    overwrite: bool = False,
) -> RunResult:
    """Train on the `source` scanner's labelled exams, and map every exam of the `target` scanner.

    `also_train` names labelled target cases to train on too. Their patients count in no figure.
    `config` is a settings file or a mapping of settings. `scheduler` is the address of a dask
    cluster, `cache` the folder for features, and `dicom` also exports each map that can be.
    """
    settings, out = load_settings(config), Path(out).absolute()
    rows = read_manifest(manifest)
    source_records, target_records, findings = read_cohorts(rows, source, target)
    trained = training_cases(target_records, also_train)
    cache = cache_folder(cache)
    require_writable(cache, "--cache")
    study = plan_study(
        source_records, target_records, settings.sequences, settings.features, scheduler, cache
    )
    cases = [each.case for each in target_records]
    names = ["model.pda", "ranking.csv", *report_names(of_run=True), *exported_names(cases) * dicom]
    job = _job(study, settings) | {"also_train": trained}
    claim = claimed(out, job, names, rows.exams, overwrite=overwrite)
    with claim as (output, record), threadpool_limits(1):
        copy_masks([each.record for each in (*study.source, *study.target)], output)
        stored = store_study(study, settings.lesion_labels, cache, scheduler)
        stored = stored.also_training_on(trained)
        fit = stored.fit(settings, scheduler)
        save_model(output.staging / "model.pda", fit.model)
        of_run.write_ranking(output.staging / "ranking.csv", fit)

        exams = [*(each.exam for each in stored.source), *stored.target]
        findings += [*study.findings, *stored.findings, *fit.findings]
        findings += differing_b_values((each.case, each.scanner, each.b_value) for each in exams)
        drift = {
            each.case: drift_of(each.profile, fit.model.usual_profile) for each in stored.target
        }
        held_out = source_held_out(stored, fit)
        context = ReportContext(
            source=", ".join(stored.origin.source_scanners),
            target=", ".join(stored.origin.target_scanners),
            source_simulated=stored.origin.source_simulated,
            target_simulated=any(each.simulated for each in target_records),
            threshold_origin=of_run.threshold_origin(fit),
            pipeline=of_run.pipeline_lines(fit, settings, trained),
            scanner_change=scanner_change(
                fit.model.plan,
                [each.moved_mm for each in stored.target],
                settings.adaptation != "none",
            ),
            source_held_out=held_out,
            findings=findings,
            drift=drift,
            zone_names=settings.zone_names,
            shift=of_run.feature_shift(fit, settings),
        )
        metrics = map_and_report(output.staging, fit, stored, settings, context, scheduler)
        record |= model_facts(fit.model) | {"scanner_change": context.scanner_change}
        record["findings"] = grouped_findings(findings + drift_findings(drift))
        if dicom:
            findings += export_job(target_records, output.staging, record).findings
    findings += drift_findings(drift)
    # An exam that cannot be exported does not cost the run.
    raise_errors(findings, f"The run is otherwise complete in {out}.")
    return RunResult(
        out=out,
        maps={each.case: probability_path(out / "maps", each.case) for each in stored.target},
        selected_features=list(fit.model.classifier.features),
        metrics=metrics,
        findings=findings,
        pipeline=list(context.pipeline),
        source_held_out=held_out,
        notice=notice(record),
        scanner_change=context.scanner_change,
    )


def _job(study: Study, settings: Settings) -> dict[str, Any]:
    """All that decides a run's outputs."""
    return {
        "command": "run",
        "versions": {"prostate-da": __version__} | {name: version(name) for name in _LIBRARIES},
        "seed": settings.seed,
        "settings": settings.model_dump(mode="json"),
        "source": [each.description() for each in study.source],
        "target": [each.description() for each in study.target],
    }
