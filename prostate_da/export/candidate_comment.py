"""The candidates' descriptions, kept in the header of their NIfTI map for a later export."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from prostate_da.evaluation.candidates import Candidate
from prostate_da.imaging.guards import reading
from prostate_da.imaging.nifti import read_comment

_PREFIX = "prostate-da candidates "


def as_comment(candidates: Sequence[Candidate]) -> str:
    # Rounded, so that the last bits of the geometry do not change the file's bytes.
    rounded = (
        asdict(replace(each, volume_mm3=round(each.volume_mm3, 1)))
        | {"position_mm": [round(mm, 2) + 0 for mm in each.position_mm]}
        for each in candidates
    )
    return _PREFIX + json.dumps(list(rounded))


def read_candidates(path: Path) -> list[Candidate]:
    """Empty for another tool's map, or one of release 0.3 or earlier."""
    with reading(path, "NIfTI"):
        return [Candidate(**fields) for fields in json.loads(read_comment(path, _PREFIX) or "[]")]
