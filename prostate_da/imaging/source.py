"""Where an image is stored."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """A file or DICOM folder. `selector` follows `#`: series UIDs, a volume or a segment."""

    path: Path
    selector: str = ""

    def __str__(self) -> str:
        return f"{self.path}#{self.selector}" if self.selector else str(self.path)
