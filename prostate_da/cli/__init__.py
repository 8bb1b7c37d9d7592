"""The `prostate-da` command. Commands import their work late, so that `--help` stays quick."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from prostate_da import __version__
from prostate_da.cli import (
    check,
    demo,
    evaluate,
    export,
    features,
    predict,
    rank,
    run,
    scan,
    segment,
    simulate,
    validate,
)
from prostate_da.cli.options import StrictCommand
from prostate_da.cli.printing import print_summary_findings
from prostate_da.errors import InputError

_MOST_ERRORS_PRINTED = 25
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_BAD_INPUT = 2
_INTERRUPTED = 130

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo.demo,
    simulate.simulate,
    scan.scan,
    check.check,
    segment.segment,
    run.run,
    predict.predict,
    validate.validate,
    evaluate.evaluate,
    export.export,
    features.features,
    rank.rank,
):
    app.command(cls=StrictCommand)(command)


@app.callback(invoke_without_command=True)
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Prostate cancer maps that carry over from one MRI scanner to another. For research only."""
    if version:
        print(f"prostate-da {__version__}")
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    # The libraries' objects all live on, and searching them for garbage takes a second of each run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A log's encoding may lack a case's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="prostate-da")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            print("Stopped. The same command resumes.", file=sys.stderr)
        raise
    except InputError as error:
        print_summary_findings(error.warnings)
        for finding in error.findings[:_MOST_ERRORS_PRINTED]:
            print(f"error: {finding}", file=sys.stderr)
        if (more := len(error.findings) - _MOST_ERRORS_PRINTED) > 0:
            print(f"and {more} more; `prostate-da check` lists them all.", file=sys.stderr)
        for outcome in getattr(error, "__notes__", ()):
            print(outcome, file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except MemoryError as error:
        told = " ".join(["memory ran out", *getattr(error, "__notes__", [])[:1]])
        remedy = "Allow more memory, or fewer cores (`taskset -c 0`), as each works on one exam"
        print(f"error: {told}. {remedy}; the same command then resumes.", file=sys.stderr)
        sys.exit(_BAD_INPUT)
    except OSError as error:
        told = " ".join([str(error), *getattr(error, "__notes__", [])[:1]])
        remedy = "Check the path, its permissions, the free space, and that no program has it open"
        print(f"error: {told}. {remedy}; the same command then resumes.", file=sys.stderr)
        sys.exit(_BAD_INPUT)
