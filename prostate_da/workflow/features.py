"""Every exam's per-voxel features as files, with a manifest that feeds them back."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prostate_da.config import Config, load_settings
from prostate_da.errors import Finding, InputError, raise_errors
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import require_folder, safe_name
from prostate_da.imaging.source import Source
from prostate_da.manifest.checks import quick_findings
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest
from prostate_da.parallel import map_naming_all_faults
from prostate_da.store.exam_features import compute_features
from prostate_da.store.feature_files import write_feature_table, write_named_maps
from prostate_da.store.plans import plan_features

_SUFFIXES = {"parquet": ".parquet", "csv": ".csv", "nifti": ""}
MANIFEST_NAME = "features_manifest.csv"


@dataclass(frozen=True)
class FeatureFiles:
    """`paths` is keyed by case. `manifest` lists them in its `features` column."""

    paths: dict[str, Path]
    manifest: Path
    findings: list[Finding]


def write_features(
    manifest: str | Path, out: str | Path, *, format: str = "parquet", config: Config = None
) -> FeatureFiles:
    """Write the features that a run with `config` would use. `format` is parquet, csv or nifti."""
    if format not in _SUFFIXES:
        raise InputError(f"there is no format {format!r}", f"Use {', '.join(_SUFFIXES)}.")
    settings, rows, out = load_settings(config), read_manifest(manifest), Path(out)
    require_folder(out)
    findings = [*rows.findings, *quick_findings(rows.exams)]
    raise_errors(findings)
    plan = plan_features(rows.exams, settings.sequences, settings.features, findings)
    paths = {e.case: out / f"{safe_name(e.case)}_features{_SUFFIXES[format]}" for e in rows.exams}

    # Gone meanwhile, so that it never lists a mix of earlier and new files.
    if rows.path.resolve() != (out / MANIFEST_NAME).resolve():
        (out / MANIFEST_NAME).unlink(missing_ok=True)
    task = partial(_write_exam, plan=plan, paths=paths, as_maps=format == "nifti")
    for found in map_naming_all_faults(task, rows.exams, "Computing features"):
        findings += found
    fed_back = [
        replace(each, sequences={"t2": each.sequences["t2"]}, features=Source(paths[each.case]))
        for each in rows.exams
    ]
    write_manifest(out / MANIFEST_NAME, fed_back)
    return FeatureFiles(paths, out / MANIFEST_NAME, findings)


def _write_exam(
    record: ExamRecord, plan: FeaturePlan, paths: dict[str, Path], as_maps: bool
) -> list[Finding]:
    (features,) = compute_features(record, [plan])
    (write_named_maps if as_maps else write_feature_table)(paths[record.case], features)
    return [finding.located(case=record.case) for finding in features.findings]
