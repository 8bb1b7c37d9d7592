"""How problems with a user's input are told: findings, and the error that carries them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

Severity = Literal["error", "warning", "note"]
_MAX_NAMES_LISTED = 8


@dataclass(frozen=True)
class Finding:
    """One problem. `message` says what was found and what was expected."""

    severity: Severity
    message: str
    remedy: str = ""
    case: str = ""
    file: str = ""

    def located(self, *, case: str = "", file: object = "") -> Finding:
        """This finding, with the case and file filled in where it has none."""
        return replace(self, case=self.case or case, file=self.file or str(file))

    def __str__(self) -> str:
        location = [f"case {self.case}"] if self.case else []
        location += [self.file] if self.file else []
        told = ": ".join([*location, self.message.rstrip(".") + "."])
        return f"{told} {self.remedy}".rstrip()


class InputError(ValueError):
    """Input that cannot be used. The command prints it and exits with status 2."""

    def __init__(self, message: str, remedy: str = "", *, case: str = "", file: object = ""):
        super().__init__(message)
        self.findings = [Finding("error", message, remedy, case, str(file))]
        self.warnings: list[Finding] = []

    def __str__(self) -> str:
        return "\n".join(map(str, self.findings))


def listed(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    names = list(names)
    more = len(names) - _MAX_NAMES_LISTED
    return ", ".join(names[:_MAX_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")


def raise_errors(findings: list[Finding], outcome: str = "") -> None:
    """Raise one InputError that lists every error among `findings`, if there is any.

    `outcome` is a sentence on what was written all the same. It becomes the error's note,
    and the error then also has the `warnings` on those outputs.
    """
    errors = [finding for finding in findings if finding.severity == "error"]
    if errors:
        error = InputError(errors[0].message)
        error.findings = errors
        if outcome:
            error.add_note(outcome)
            error.warnings = [finding for finding in findings if finding.severity == "warning"]
        raise error


@contextmanager
def located(*, case: str = "", file: object = "") -> Iterator[None]:
    """Add the case and file to any InputError from the block that does not name them."""
    try:
        yield
    except InputError as error:
        error.findings = [finding.located(case=case, file=file) for finding in error.findings]
        raise
    except MemoryError as error:
        if case:
            error.add_note(f"in case {case}")
        raise
