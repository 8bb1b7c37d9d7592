"""The names of an exam's files in a folder of maps, of DICOM objects or of features."""

from collections.abc import Iterable
from pathlib import Path

from prostate_da.errors import InputError
from prostate_da.files import safe_name

IMAGE_SUFFIXES = (".nii", ".gz", ".mha", ".mhd", ".nrrd", ".nhdr")
_FEATURE_SUFFIXES = {"parquet": ".parquet", "csv": ".csv", "nifti": ""}


def probability_path(folder: Path, case: str) -> Path:
    return folder / f"{safe_name(case)}_probability.nii.gz"


def candidates_path(folder: Path, case: str) -> Path:
    return folder / f"{safe_name(case)}_candidates.nii.gz"


def gland_path(folder: Path, case: str) -> Path:
    return folder / f"{safe_name(case)}_gland.nii.gz"


def dicom_names(case: str) -> tuple[str, ...]:
    """The Parametric Map's, the SEG's and the summary image's."""
    return tuple(f"{safe_name(case)}_{end}.dcm" for end in ("probability", "candidates", "summary"))


def fused_name(case: str, index: int) -> str:
    return f"{safe_name(case)}_fused_{index + 1:03d}.dcm"


def is_fused(name: str, cases: Iterable[str]) -> bool:
    stem = name.removesuffix(".dcm").rstrip("0123456789")
    return any(stem == f"{safe_name(case)}_fused_" for case in cases)


def named_maps(folder: Path) -> dict[str, Path]:
    """The `<feature>.nii.gz` files of a folder, by feature."""
    paths = sorted([*folder.glob("[!.]*.nii"), *folder.glob("[!.]*.nii.gz")])
    return {path.name.removesuffix(".gz").removesuffix(".nii"): path for path in paths}


def feature_suffix(format: str) -> str:
    """That of an exam's table. Its folder of NIfTI maps has none."""
    if format not in _FEATURE_SUFFIXES:
        raise InputError(f"there is no format {format!r}", f"Use {', '.join(_FEATURE_SUFFIXES)}.")
    return _FEATURE_SUFFIXES[format]


def feature_file_names(out: Path, names: Iterable[str], format: str) -> list[str]:
    """The files that would be read as the features in these tables or folders of `out`."""
    if format != "nifti":
        return list(names)
    return [f"{name}/{path.name}" for name in names for path in named_maps(out / name).values()]
