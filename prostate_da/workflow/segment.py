"""Gland masks for review, with a manifest that names them."""

from dataclasses import dataclass
from pathlib import Path

from prostate_da.errors import Finding, raise_errors
from prostate_da.exams.loading import load_anatomy
from prostate_da.exams.map_names import gland_path
from prostate_da.manifest.checks import quick_findings
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.manifest.writing import write_manifest
from prostate_da.outputs import staged_output
from prostate_da.parallel import map_keeping_faults
from prostate_da.segmentation.blank_masks import copy_masks, fill_masks_keeping_faults
from prostate_da.segmentation.gland_file import with_gland

MANIFEST_NAME = "manifest.csv"


@dataclass(frozen=True)
class Segmented:
    """`masks` has those that were made, by case. `manifest` lists every exam."""

    masks: dict[str, Path]
    manifest: Path
    findings: list[Finding]


def segment(manifest: str | Path, out: str | Path, *, overwrite: bool = False) -> Segmented:
    """Segment each exam whose mask cell is blank.

    Faulty exams are raised together, after the others are written. Their cells stay blank.
    """
    rows, out = read_manifest(manifest), Path(out)
    findings = [*rows.findings, *quick_findings(rows.exams)]
    raise_errors(findings)
    blank = [record for record in rows.exams if record.mask is None]
    with staged_output(out, "segment", overwrite=overwrite, last=[MANIFEST_NAME]) as output:
        output.reserve([MANIFEST_NAME, *(gland_path(out, each.case).name for each in blank)])
        filled, errors = fill_masks_keeping_faults(blank)
        checked, more_errors = map_keeping_faults(_findings_of, filled, None)
        findings += errors + more_errors + [each for _, found in checked for each in found]
        if not checked:
            raise_errors(findings)
        copy_masks([record for record, _ in checked], output, Path())
        masks = {record.case: gland_path(out, record.case) for record, _ in checked}
        named = [with_gland(r, masks[r.case]) if r.case in masks else r for r in rows.exams]
        write_manifest(output.staging / MANIFEST_NAME, named, base=out)
    raise_errors(findings, f"The other masks ({len(masks)}) are in {out}.")
    return Segmented(masks, out / MANIFEST_NAME, findings)


def _findings_of(record: ExamRecord) -> list[Finding]:
    findings: list[Finding] = []
    load_anatomy(record, findings)
    return findings
