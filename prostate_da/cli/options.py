"""What the commands' options have in common."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML settings file.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this dask cluster.")
]
Cache = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Where prepared exams are kept. Default: your cache folder."),
]
Overwrite = Annotated[
    bool,
    typer.Option(
        "--overwrite",
        help="Replace an edited output, another run, or a file with an output's name.",
    ),
]


class StrictCommand(TyperCommand):
    """Refuses a second value for an option that takes one, where the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(given).items():
            if times > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(
                    f"{option.opts[0]} was given {times} times; expected once. "
                    "For several values, repeat the command with each."
                )
        return super().parse_args(ctx, args)
