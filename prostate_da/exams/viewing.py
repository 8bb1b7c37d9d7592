"""An exam's other sequences, for the report on maps that were made earlier."""

from prostate_da.errors import Finding, InputError
from prostate_da.exams.preparing import prepare_exam
from prostate_da.features.previews import Preview
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.manifest.checks import study_sequences
from prostate_da.manifest.records import ExamRecord


def load_previews(
    record: ExamRecord, findings: list[Finding], *, register: bool
) -> dict[str, Preview]:
    """No result depends on these images, so a fault in one is only a note."""
    if not record.sequences.keys() - {"t2"}:
        return {}
    try:
        sequences, _ = study_sequences([record], ())
        plan = FeaturePlan(tuple(sequences), FeatureRecipe(register=register), ())
        return prepare_exam(record, plan).previews()
    except InputError:
        message = "the viewer shows only its T2, as another of its sequences could not be used"
        findings.append(Finding("note", message, "`prostate-da check` tells why."))
        return {}
