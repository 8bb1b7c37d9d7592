"""What each way of adapting wins back when the target's protocol changes.

    python -m pipelines.adaptation DATA [--out results/adaptation] [--cohort NAME ...]

DATA holds prostate-cohort/ and brain-two-sites/, each with its manifest.csv.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Annotated, Any

import numpy as np
import typer

from pipelines.methods import experiment_on
from pipelines.protocol_changes import CHANGES, Change, altered
from pipelines.recipes import PAPER, markdown_table
from prostate_da import simulate
from prostate_da.files import write_text
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.simulation.scanners import SOURCE, TARGET

NONE, DEFAULT, LEFT_OUT = "no adaptation", "default", "left out"
_UNAIDED = {"k": "all", "features": {"register": False}}
METHODS: dict[str, dict[str, Any]] = {
    NONE: _UNAIDED | {"adaptation": "none"},
    "ComBat": _UNAIDED | {"adaptation": "combat"},
    "CORAL": _UNAIDED | {"adaptation": "coral"},
    "paper recipe": PAPER,
    DEFAULT: {},
}
SOUND = Change("sound")
BRAIN_TARGETS = 14
SIMULATED_EXAMS, SIMULATED_SEED = (24, 14), 301
Split = tuple[list[ExamRecord], list[ExamRecord]]
Aucs = dict[str, float]


@dataclass(frozen=True)
class Cohort:
    name: str
    data: Path
    scratch: Path

    def splits(self, change: Change) -> list[Split]:
        """Sources with their targets. One side has the change."""
        folder = Path(mkdtemp(dir=self.scratch))
        if self.name == "simulated":
            scanners = SOURCE, replace(TARGET, **change.physics)
            manifest = simulate(
                folder, seed=SIMULATED_SEED, exams=SIMULATED_EXAMS, scanners=scanners
            )
            rows = read_manifest(manifest)
            return [(rows.of_scanner(SOURCE.name), rows.of_scanner(TARGET.name))]
        if self.name == "brain":
            rows = read_manifest(self.data / "brain-two-sites" / "manifest.csv")
            source, target = rows.of_scanner("CS"), rows.of_scanner("DU")[::3][:BRAIN_TARGETS]
            if change.of_source:
                return [(altered(source, change.steps, folder), target)]
            return [(source, altered(target, change.steps, folder))]
        exams = read_manifest(self.data / "prostate-cohort" / "manifest.csv").exams
        changed = altered(exams, change.steps, folder)
        sources, targets = (changed, exams) if change.of_source else (exams, changed)
        return [(sources[::2], targets[1::2]), (sources[1::2], targets[::2])]

    def aucs(self, change: Change, methods: dict[str, dict[str, Any]]) -> Aucs:
        """The mean AUC per patient by each method, and with the changed sequences left out."""
        splits = self.splits(change)
        others = [name for name in splits[0][0][0].sequences if name not in change.sequences]
        if change.sequences and others:
            methods = methods | {LEFT_OUT: {"sequences": others}}
        experiments = [experiment_on(*split, self.scratch) for split in splits]
        return {
            method: float(
                np.mean(
                    [a for each in experiments for a in each.trial(config).patient_aucs().values()]
                )
            )
            for method, config in methods.items()
        }


def table_rows(changes: Sequence[Change], aucs: dict[str, Aucs]) -> Iterator[list[str]]:
    for change in [SOUND, *changes]:
        found = aucs[change.name]
        lost = aucs[SOUND.name][NONE] - found[NONE]
        won_back = 1 - (aucs[SOUND.name][DEFAULT] - found[DEFAULT]) / lost if lost >= 0.01 else None
        yield [
            change.name + " (held out)" * change.held_out + " †" * change.destroys,
            *(f"{found[method]:.3f}" if method in found else "" for method in [*METHODS, LEFT_OUT]),
            "" if won_back is None else f"{won_back:.0%}",
        ]
    for name, held_out in ("the others", False), ("those held out", True):
        part = [aucs[change.name] for change in changes if change.held_out == held_out]
        losses = (aucs[SOUND.name][m] - np.mean([each[m] for each in part]) for m in METHODS)
        yield [f"mean loss over {name}", *(f"{loss:.3f}" for loss in losses), "", ""]


def main(
    data: Path,
    out: Path = Path("results/adaptation"),
    cohort: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(CHANGES)}.")] = None,
) -> None:
    for name in cohort or CHANGES:
        with TemporaryDirectory() as scratch:
            exams, changes = Cohort(name, data, Path(scratch)), CHANGES[name]
            aucs = {change.name: exams.aucs(change, METHODS) for change in [SOUND, *changes]}
        table = markdown_table([name, *METHODS, LEFT_OUT, "won back"], table_rows(changes, aucs))
        write_text(out / f"{name}.md", table)
        print(table, flush=True)


if __name__ == "__main__":
    typer.run(main)
