"""An exam as `scan` finds it: a manifest row, with the reasons for it and the doubts."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from prostate_da.errors import Finding
from prostate_da.imaging.source import Source
from prostate_da.manifest.records import ExamRecord, is_sequence

UNKNOWN_SCANNER = "unknown"

# Models sold at one field strength only. Achieva, Ingenia and Signa come at both.
_TESLA_OF_MODEL = {
    **dict.fromkeys(("aera", "avanto", "espree", "sola", "symphony"), 1.5),
    **dict.fromkeys(("prisma", "skyra", "trio", "triotim", "verio", "vida"), 3.0),
}
_GAUSS_PER_TESLA = 10_000


@dataclass
class FoundExam:
    """`sources` and `reasons` are by manifest column. A plainly named file needs no reason."""

    layout: str
    case: str
    patient: str
    scanner: str = UNKNOWN_SCANNER
    sources: dict[str, Source] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    benign: bool = False
    simulated: bool = False
    findings: list[Finding] = field(default_factory=list)

    def record(self) -> ExamRecord:
        sequences = {name: source for name, source in self.sources.items() if is_sequence(name)}
        mask, zones, lesions = map(self.sources.get, ("mask", "zones", "lesions"))
        return ExamRecord(
            self.case,
            self.scanner,
            self.patient,
            sequences,
            mask,
            zones,
            lesions,
            self.benign,
            simulated=self.simulated,
        )

    def choose(self, column: str, source: Source | Path | None, reason: str = "") -> None:
        if source is not None:
            self.sources[column] = source if isinstance(source, Source) else Source(source)
            if reason:
                self.reasons[column] = reason

    def warn(self, message: str, remedy: str, file: object = "") -> None:
        self.findings.append(Finding("warning", message, remedy, file=str(file)))

    def note(self, message: str, remedy: str = "") -> None:
        self.findings.append(Finding("note", message, remedy))

    def name_scanner(self, tesla: float | None, model: str) -> None:
        """Such as `3T Skyra`, which both `--source 3T` and `--source "3T Skyra"` select."""
        words = re.findall("[a-z]+", model.lower())
        tesla = tesla or next(filter(None, map(_TESLA_OF_MODEL.get, words)), None)
        if tesla is None:
            self.scanner = " ".join(model.split()) or UNKNOWN_SCANNER
            message = f"the field strength is not recorded, so the scanner is {self.scanner!r}"
            self.warn(message, "Correct the scanner column, which decides source and target.")
            return
        if tesla > 100:  # Older GE scanners state gauss.
            tesla /= _GAUSS_PER_TESLA
        nominal = round(2 * tesla) / 2 if tesla > 1.25 else tesla  # Magnets state 1.494 or 2.89.
        self.scanner = " ".join([f"{nominal:g}T", *model.split()])
