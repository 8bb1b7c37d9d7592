"""Picking named segments with what follows `#`."""

import re
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from prostate_da.errors import Finding, InputError

LESION_NAME = r"(prostate |index |cs ?)?(lesion|tumou?r|cancer|pca\b|gtv|dil\b).*"
_OTHER_STRUCTURE = re.compile(
    r"^[a-z _]+(\+ *\d|\d+ *\+ *[\d.]+ *[mc]m)"
    r"|^gtv([\W_]*(l?ns?|sv)(?![a-z])|.*(lymph|\d *mm))"
    r"|(?<![a-z])([cip]tv|prv|margin|expan[a-z]+|tumou?r[ _]?bed|ln|nod(es?|al))(?![a-z])"
)


def is_other_structure(name: str) -> bool:
    """Named after a lesion or the gland, but not it, as are `GTV+3mm`, `GTVn` and `Tumor bed`."""
    return bool(_OTHER_STRUCTURE.search(name.lower().partition("(")[0]))


class Segment(NamedTuple):
    number: int
    name: str

    @property
    def is_lesion(self) -> bool:
        words = " ".join(re.findall("[a-z]+", self.name.lower()))
        return bool(re.fullmatch(LESION_NAME, words)) and not is_other_structure(self.name)


def choose_segments(segments: Sequence[Segment], selector: str) -> dict[Segment, int]:
    """The label that each chosen segment gets: 1 for the first named, and so on."""
    listed = ", ".join(f"{segment.name!r} ({segment.number})" for segment in segments) or "none"
    remedy = "Pick by name or number, as in file#Prostate or file#2; join several with +."
    if not selector:
        if len(segments) != 1:
            raise InputError(f"it holds {len(segments)} segments: {listed}; expected one", remedy)
        return {segments[0]: 1}
    names = [selector] if _matching(segments, selector) else selector.split("+")
    labels: dict[Segment, int] = {}
    for label, name in enumerate(names, start=1):
        if not (matching := _matching(segments, name)):
            raise InputError(f"it has no segment {name!r}; its segments are {listed}", remedy)
        labels |= dict.fromkeys(matching, label)
    return labels


def empty_segment(segment: Segment) -> Finding:
    message = f"nothing is drawn in the segment {segment.name!r}"
    return Finding("warning", message, "If the exam is benign, write none in its lesions cell.")


def enclosing_lesions(lesions: dict[Segment, np.ndarray]) -> list[Finding]:
    """A margin for a treatment may be named after its lesion, and would count as cancer."""
    return [
        Finding(
            "warning",
            f"the lesion {outer.name!r} encloses {inner.name!r}, as a margin would",
            "If it is no cancer, take it out of the cell.",
        )
        for outer, inner in permutations(lesions, 2)
        if lesions[outer][lesions[inner]].all() and not lesions[inner][lesions[outer]].all()
    ]


def _matching(segments: Sequence[Segment], name: str) -> list[Segment]:
    name = name.strip().casefold()
    named = [segment for segment in segments if segment.name.strip().casefold() == name]
    return named or [segment for segment in segments if str(segment.number) == name]
