"""The findings in a command's closing summary."""

from collections import defaultdict
from dataclasses import replace

from prostate_da.errors import Finding, listed

_MOST_LINES = 15


def print_summary_findings(findings: list[Finding]) -> None:
    """All that concerns the whole study, after the first warnings about single exams."""
    cases = defaultdict(list)
    for finding in findings:
        if finding.case and finding.severity != "note":
            cases[replace(finding, case="", file="")].append(finding.case)
    for finding, named in list(cases.items())[:_MOST_LINES]:
        print(f"{finding.severity}: {replace(finding, case=listed(dict.fromkeys(named)))}")
    if len(cases) > _MOST_LINES:
        print(f"and {len(cases) - _MOST_LINES} more; `prostate-da check` lists the inputs' faults.")
    for finding in dict.fromkeys(finding for finding in findings if not finding.case):
        print(f"{finding.severity}: {finding}")
