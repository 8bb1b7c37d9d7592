"""Every exam's per-voxel features as files, with a manifest that feeds them back."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prostate_da.config import Config, load_settings
from prostate_da.errors import Finding, raise_errors
from prostate_da.exams.feature_files import write_feature_table, write_named_maps
from prostate_da.exams.features import compute_features
from prostate_da.exams.map_names import feature_file_names, feature_suffix, gland_path
from prostate_da.features.recipe import FeaturePlan
from prostate_da.files import require_folder, safe_name
from prostate_da.imaging.source import Source
from prostate_da.manifest.checks import quick_findings
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest
from prostate_da.outputs import staged_output
from prostate_da.parallel import map_naming_all_faults
from prostate_da.segmentation.blank_masks import copy_masks, fill_masks
from prostate_da.segmentation.gland_file import with_gland
from prostate_da.store.plans import plan_features

MANIFEST_NAME = "features_manifest.csv"


@dataclass(frozen=True)
class FeatureFiles:
    """`paths` is keyed by case. `manifest` lists them in its `features` column."""

    paths: dict[str, Path]
    manifest: Path
    findings: list[Finding]


def write_features(
    manifest: str | Path,
    out: str | Path,
    *,
    format: str = "parquet",
    config: Config = None,
    overwrite: bool = False,
) -> FeatureFiles:
    """Write the features that a run with `config` would use. `format` is parquet, csv or nifti."""
    suffix = feature_suffix(format)
    settings, rows, out = load_settings(config), read_manifest(manifest), Path(out)
    require_folder(out)
    findings = [*rows.findings, *quick_findings(rows.exams)]
    raise_errors(findings)
    plan = plan_features(rows.exams, settings.sequences, settings.features, findings)
    names = {each.case: f"{safe_name(each.case)}_features{suffix}" for each in rows.exams}
    paths = {case: out / name for case, name in names.items()}

    with staged_output(out, "features", overwrite=overwrite, last=[MANIFEST_NAME]) as output:
        output.reserve([MANIFEST_NAME, *feature_file_names(out, names.values(), format)])
        exams = fill_masks(rows.exams)
        copy_masks(exams, output)
        task = partial(_write_exam, plan=plan, folder=output.staging, names=names, format=format)
        for found in map_naming_all_faults(task, exams, "Computing features"):
            findings += found
        fed_back = [
            replace(each, sequences={"t2": each.sequences["t2"]}, features=Source(paths[each.case]))
            for each in rows.exams
        ]
        fed_back = [
            r if r.mask else with_gland(r, gland_path(out / "masks", r.case)) for r in fed_back
        ]
        write_manifest(output.staging / MANIFEST_NAME, fed_back, base=out)
    return FeatureFiles(paths, out / MANIFEST_NAME, findings)


def _write_exam(
    record: ExamRecord, plan: FeaturePlan, folder: Path, names: dict[str, str], format: str
) -> list[Finding]:
    features = compute_features(record, plan)
    path = folder / names[record.case]
    (write_named_maps if format == "nifti" else write_feature_table)(path, features)
    return [finding.located(case=record.case) for finding in features.findings]
