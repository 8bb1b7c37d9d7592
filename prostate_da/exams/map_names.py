"""The names of an exam's files in a folder of maps."""

from pathlib import Path

from prostate_da.files import safe_name

IMAGE_SUFFIXES = (".nii", ".gz", ".mha", ".mhd", ".nrrd", ".nhdr")


def probability_path(folder: Path, case: str) -> Path:
    return folder / f"{safe_name(case)}_probability.nii.gz"


def candidates_path(folder: Path, case: str) -> Path:
    return folder / f"{safe_name(case)}_candidates.nii.gz"


def named_maps(folder: Path) -> dict[str, Path]:
    """The `<feature>.nii.gz` files of a folder, by feature."""
    paths = sorted([*folder.glob("[!.]*.nii"), *folder.glob("[!.]*.nii.gz")])
    return {path.name.removesuffix(".gz").removesuffix(".nii"): path for path in paths}
