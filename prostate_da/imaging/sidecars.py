"""The small files beside an image that give its b-values or its times."""

import json
from pathlib import Path

import numpy as np

from prostate_da.errors import InputError
from prostate_da.imaging.guards import reading
from prostate_da.imaging.source import Source

_TIME_KEYS = ("FrameTimesStart", "VolumeTiming")


def sidecar_path(source: Source, suffix: str) -> Path:
    """`dce.json` for `dce.nii.gz` or a folder `dce`; `folder/<UID>.json` for `folder#<UID>+…`."""
    path = source.path
    if path.is_dir():
        if source.selector:
            return path / (source.selector.split("+")[0].strip() + suffix)
        return path.parent / (path.name + suffix)
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(suffix)


def sidecar_hint(source: Source, suffix: str) -> str:
    """Where `sidecar_path` is, for a message. An input's own name may be a patient's."""
    if source.path.is_dir() and source.selector:
        return f"a file {sidecar_path(source, suffix).name} in this folder"
    return f"a {suffix} file of the same name beside it"


def sidecar_b_values(source: Source) -> np.ndarray | None:
    path = sidecar_path(source, ".bval")
    if not path.is_file():
        return None
    with reading(path, "a list of b-values"):
        b_values = np.array(path.read_text("utf-8-sig").replace(",", " ").split(), float)
        if not (b_values.size and np.all(np.isfinite(b_values) & (b_values >= 0))):
            raise InputError(
                f"the b-values are {b_values.tolist()}; expected numbers from 0 up",
                "Write them in s/mm², such as: 50 400 800",
            )
        return b_values


def sidecar_times_s(source: Source) -> np.ndarray | None:
    path = sidecar_path(source, ".json")
    if not path.is_file():
        return None
    with reading(path, 'JSON such as {"FrameTimesStart": [0, 7.5, 15]}'):
        fields = json.loads(path.read_bytes())
        keys = [key for key in _TIME_KEYS if key in fields]
        return np.array(fields[keys[0]], float).ravel() if keys else None
