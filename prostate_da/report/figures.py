"""Every figure of a report, as SVG."""

from itertools import chain

from prostate_da.evaluation.metrics import CohortResult, Json
from prostate_da.report.content import ReportContext
from prostate_da.report.curve_figures import curve_figures
from prostate_da.report.drawing import as_svg, report_style
from prostate_da.report.shift_figures import shift_figures


def draw_figures(cohort: CohortResult, metrics: Json, context: ReportContext) -> dict[str, str]:
    with report_style():
        drawn = chain(
            curve_figures(cohort, metrics) if cohort.metrics else (),
            shift_figures(context.shift) if context.shift else (),
        )
        return {name: as_svg(each, simulated=context.target_simulated) for name, each in drawn}
