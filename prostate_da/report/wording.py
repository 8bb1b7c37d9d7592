"""The page's words for sequences and methods."""

from prostate_da.manifest.records import SEQUENCES

UNADAPTED = "no adaptation"
# What each row of the comparison is, by the method's name in metrics.json.
METHODS = {
    "this run": "The model that made the maps, as the Method section describes it.",
    UNADAPTED: "The same kind of classifier with every feature, given the target's features as if "
    "they came from the source.",
    "ComBat": "The same kind of classifier with every feature, each harmonised to the source by "
    "ComBat.",
    "scaling, all features": "The same kind of classifier with every feature, each scaled for "
    "the target. It shows what the corrections and the selection of features add.",
    "paper recipe": "The published method, with its own features, selection and classifier.",
    "evaluated maps": "The folder of maps that was named first.",
    "compared maps": "The folder of maps that was named with --compare.",
}


def sequence_name(sequence: str) -> str:
    return sequence.upper() if sequence in SEQUENCES else sequence.removeprefix("image_")
