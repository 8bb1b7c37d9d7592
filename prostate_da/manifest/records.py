"""What a manifest says of one exam, before any image is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from prostate_da.imaging.source import Source

SEQUENCES = ("t2", "adc", "dwi", "dce")
FILE_COLUMNS = ("mask", "zones", "lesions", "features")
BENIGN = "none"


@dataclass(frozen=True)
class ExamRecord:
    """One manifest row. `sequences` maps `t2`, `adc`, `dwi`, `dce` and `image_<name>` to files."""

    case: str
    scanner: str
    patient: str
    sequences: dict[str, Source] = field(default_factory=dict)
    mask: Source | None = None
    zones: Source | None = None
    lesions: Source | None = None
    benign: bool = False
    features: Source | None = None
    simulated: bool = False
    segmented: bool = False  # The mask cell was blank, and `mask` has since been filled in.

    @property
    def labelled(self) -> bool:
        return self.benign or self.lesions is not None

    def column_for(self, sequence: str) -> str:
        """The column that a sequence is read from: ADC may be computed from the DWI."""
        is_computed = sequence == "adc" and "adc" not in self.sequences and "dwi" in self.sequences
        return "dwi" if is_computed else sequence

    def columns_read_for(self, sequences: Sequence[str]) -> set[str]:
        return {"t2", *map(self.column_for, sequences)}


def sources_of(record: ExamRecord) -> dict[str, Source]:
    """Every file or folder of an exam, by its manifest column."""
    others = {column: getattr(record, column) for column in FILE_COLUMNS}
    return record.sequences | {column: source for column, source in others.items() if source}


def is_sequence(column: str) -> bool:
    return column in SEQUENCES or column.startswith("image_")
