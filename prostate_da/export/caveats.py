"""What must be said wherever a map is shown: in pixels, in headers and in the terminal."""

from collections.abc import Mapping
from typing import Any, NamedTuple

RESEARCH_ONLY = "For research, not for diagnosis"


class Caveat(NamedTuple):
    """`tag` is short enough for a PACS's list of series."""

    tag: str
    sentence: str


SIMULATED = Caveat("simulated training", "The model was trained on simulated exams.")
UNCALIBRATED = Caveat("uncalibrated", "The model is uncalibrated: scores are not probabilities.")
UNVERIFIED = Caveat("unverified", "It is not known whether the model is calibrated.")


def caveats_of(run: Mapping[str, Any]) -> list[Caveat]:
    """`run` is the maps' run.json. Another tool's maps have none, and earlier ones no flag."""
    caveats = [SIMULATED] if run.get("source_simulated") else []
    if run.get("calibrated") is not True:
        caveats.append(UNCALIBRATED if "calibrated" in run else UNVERIFIED)
    return caveats


def notice(run: Mapping[str, Any]) -> str:
    return " ".join([f"{RESEARCH_ONLY}.", *(caveat.sentence for caveat in caveats_of(run))])
