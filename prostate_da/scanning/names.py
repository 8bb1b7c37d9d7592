"""What the name of a file, a folder or a segment says that it holds."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from prostate_da.imaging.segments import LESION_NAME, is_other_structure
from prostate_da.scanning.found import FoundExam

_IMAGE_SUFFIX = re.compile(r"\.(nii|nii\.gz|mha|mhd|nhdr|(seg\.)?nrrd)$", re.IGNORECASE)
_AXIAL = "(?:tra|ax|axial)"
_PLANE = f"(?:[ _-]{_AXIAL})?"
_WORDS_OF_COLUMN = {
    "t2": f"t2w?(?:[ _-]tse)?{_PLANE}",
    "adc": f"adc{_PLANE}",
    "dwi": f"(?:dwi|hbv|high.?b){_PLANE}",
    "dce": f"dce{_PLANE}",
    "mask": "(?:whole.?|prostate.)?(?:gland|prostate)|wg",
    "zones": "zones",
    "lesions": r"(?:prostate.)?(?:lesions?|tumou?rs?|cancer)(?:[ _-]?\d\d?)?",
}
_COLUMN = "|".join(f"(?P<{column}>{words})" for column, words in _WORDS_OF_COLUMN.items())
_MASK = "(?:masks?|seg|segmentations?|labels?)"
_NAME = re.compile(
    rf"(?:(?P<before>{_MASK})[ _.-]|(?P<owner>.+?)[ _.-])??(?:{_COLUMN})(?P<after>[ _.-]{_MASK})?",
    re.IGNORECASE,
)
_BARE_MASK = re.compile(r"(?:(?P<owner>.+)[ _.-])?mask", re.IGNORECASE)
# In the names of folders. `cancer` is as often a class of patients, so says nothing.
_LESION_WORDS = {"lesion", "lesions", "tumor", "tumors", "tumour", "tumours"}
_PROGRAM_WORDS = {"ai", "inference", "pred", "predicted", "prediction", "predictions", "preds"}
_DICOM_NAME = re.compile(r"[^.]+|.+\.(?:dcm|dicom|ima|\d+)", re.IGNORECASE)
_SEGMENT_WORDS = {
    "lesions": LESION_NAME,
    "peripheral": r"pz|peripheral( zone.*)?|prostate outer",
    "transition": r"tz|cg|transition(al)?( zone.*)?|central gland.*|prostate inner",
    "other zone": r"af?m?s|anterior (fibro ?muscular )?stroma.*|cz|central zone.*",
    "mask": _WORDS_OF_COLUMN["mask"],
}
MASK_COLUMNS = ("mask", "zones", "lesions")
FILL_IN_ONE = "Fill in one, or merge them into one file if each holds a part."


@dataclass(frozen=True)
class NamedFile:
    """`owner` is the rest of the name: `p1` for `p1_gland.nii.gz` and for `gland/p1.nii.gz`."""

    path: Path
    owner: str
    column: str

    @property
    def case(self) -> str:
        return self.owner or self.folder.name

    @property
    def folder(self) -> Path:
        """The exam's folder, which may keep its masks in a subfolder."""
        parent = self.path.parent
        return parent.parent if re.fullmatch(_MASK, parent.name.lower()) else parent


def image_stem(path: Path) -> str:
    """The name without its image suffix; empty for any other file."""
    match = _IMAGE_SUFFIX.search(path.name)
    return path.name[: match.start()] if match else ""


def column_of(name: str) -> tuple[str, str] | None:
    """The owner and the column that a name such as `p1_lesion_mask` gives."""
    if match := _NAME.fullmatch(name):
        column = next(column for column in _WORDS_OF_COLUMN if match[column])
        # `t2_mask` and `mask_t2` are masks of the T2, but they do not say of what.
        is_vague = (match["before"] or match["after"]) and column not in MASK_COLUMNS
        owner = "" if re.fullmatch(_AXIAL, match["owner"] or "", re.IGNORECASE) else match["owner"]
        return None if is_vague else (owner or "", column)
    return (match["owner"] or "", "mask") if (match := _BARE_MASK.fullmatch(name)) else None


def segment_kind(label: str) -> str | None:
    """A key of `_SEGMENT_WORDS`, for a segment's or a label's name."""
    if is_other_structure(label) or "benign" in label.lower():
        return None
    words = " ".join(re.findall("[a-z]+", label.lower()))
    return next((kind for kind, name in _SEGMENT_WORDS.items() if re.fullmatch(name, words)), None)


class NamedFiles:
    """The plainly named image files of a tree, to be looked up by folder or by case."""

    def __init__(self, paths: Sequence[Path]):
        files = list(filter(None, map(_named_file, paths)))
        images = [file.path for file in files if file.column not in MASK_COLUMNS]
        images += (path for path in paths if _DICOM_NAME.fullmatch(path.name))
        with_images = {
            above for home in {p.parent for p in images} for above in (home, *home.parents)
        }
        self.all = list(filter(None, (_by_its_folders(file, with_images) for file in files)))
        self._by_folder = defaultdict(list)
        self._by_case = defaultdict(list)
        for file in self.all:
            self._by_folder[file.folder, file.owner].append(file)
            self._by_case[file.case.casefold()].append(file)

    def in_folder(self, folder: Path, owner: str = "") -> list[NamedFile]:
        return self._by_folder.get((folder, owner), [])

    def of_case(self, case: str) -> list[NamedFile]:
        return self._by_case.get(case.casefold(), [])


def choose_named(exam: FoundExam, files: Iterable[NamedFile]) -> None:
    """Fill each column for which there is exactly one file."""
    paths_by_column = defaultdict(list)
    for file in dict.fromkeys(files):
        paths_by_column[file.column].append(file.path)
    for column, paths in paths_by_column.items():
        if column in exam.sources:
            for path in paths if exam.sources[column].path not in paths else []:
                exam.warn(f"this could also be the {column}", "Edit the cell to use it.", path)
        elif len(paths) > 1:
            leave_blank(exam, column, paths)
        else:
            exam.choose(column, paths[0])
            if column == "mask" and not _NAME.fullmatch(image_stem(paths[0])):
                exam.note("a mask whose name does not say of what is taken for the gland")


def leave_blank(exam: FoundExam, column: str, paths: list[Path]) -> None:
    for path in paths:
        message = f"{column} is left blank, as this is one of {len(paths)} files that could be it"
        exam.warn(message, FILL_IN_ONE, path)


def _named_file(path: Path) -> NamedFile | None:
    if not (stem := image_stem(path)):
        return None
    if named := column_of(stem):
        return NamedFile(path, *named)
    # A folder named just `prostate` is more often a data set than its gland masks.
    match = _NAME.fullmatch(path.parent.name)
    if match and not match["owner"] and match[0].lower() != "prostate":
        return NamedFile(path, stem, named[1]) if (named := column_of(match[0])) else None
    return None


def _by_its_folders(file: NamedFile, with_images: set[Path]) -> NamedFile | None:
    """The folders above a mask that hold no images tell what kind of masks they do hold."""
    of_masks = takewhile(lambda folder: folder not in with_images, file.path.parents)
    words = {word for folder in of_masks for word in re.findall("[a-z]+", folder.name.lower())}
    stem = image_stem(file.path)
    if words & _LESION_WORDS and _BARE_MASK.fullmatch(stem) and not _NAME.fullmatch(stem):
        file = replace(file, column="lesions")
    return None if file.column == "lesions" and words & _PROGRAM_WORDS else file
