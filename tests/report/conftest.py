import pytest

from prostate_da.report.write import write_report
from tests.report.builders import cohort, run_context


@pytest.fixture(scope="session")
def report(tmp_path_factory):
    """The folder and the metrics of the report on `cohort()`."""
    out, scratch = tmp_path_factory.mktemp("report"), tmp_path_factory.mktemp("scratch")
    return out, write_report(out, [exam.reported(scratch) for exam in cohort()], run_context())
