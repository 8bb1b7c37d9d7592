"""What `predict` tells its report of the model and the exams."""

from collections.abc import Mapping, Sequence

from prostate_da.errors import Finding
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.drift import Drift
from prostate_da.model.model import Model
from prostate_da.report.content import ReportContext


def calibration_findings(model: Model) -> list[Finding]:
    message = "the model is uncalibrated, so its maps rank voxels but are not probabilities"
    remedy = "Train it again with more source patients who have cancer."
    return [] if model.origin.calibrated else [Finding("warning", message, remedy)]


def report_context(
    model: Model, records: Sequence[ExamRecord], drift: Mapping[str, Drift], findings: list[Finding]
) -> ReportContext:
    origin = model.origin
    source = ", ".join(origin.source_scanners)
    inputs = ", ".join(model.plan.sequences) or "the features column"
    return ReportContext(
        source=source,
        target=", ".join(dict.fromkeys(record.scanner for record in records)),
        source_simulated=origin.source_simulated,
        target_simulated=any(record.simulated for record in records),
        threshold_origin="The threshold was saved with the model.",
        pipeline=[
            f"A saved model, trained on {source} and adapted to "
            f"{', '.join(origin.target_scanners)}, read {inputs}. No label was read."
        ],
        findings=findings,
        drift=drift,
    )
