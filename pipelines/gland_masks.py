"""Automatic gland masks on real exams: overlap, hard images, AUC, and the search beyond them.

    python -m pipelines.gland_masks DATA [--out results/gland_masks] [--part NAME ...]

DATA holds prostate-cohort/ and brain-two-sites/, each with its manifest.csv. It takes about 15
minutes of CPU.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer

from pipelines.methods import DEFAULT, FORMULA, Mapped, map_by, voxel_figures
from pipelines.recipes import both_aucs, markdown_table
from prostate_da import InputError
from prostate_da.exams.features import anatomy_for_maps
from prostate_da.exams.loading import load_outlines
from prostate_da.exams.margin import margin_of, score_map
from prostate_da.exams.preparing import prepare_exam
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.files import cache_folder, write_text
from prostate_da.imaging.geometry import cropped, in_standard_order, nonzero_box
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.resample import resample
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.segmentation.blank_masks import fill_masks
from prostate_da.segmentation.network import shared_network
from prostate_da.segmentation.search import find_gland

SMALL, LARGE, WIDE = "ProstateX-0002", "ProstateX-0004", "PI-CAI-10925"
Row = dict[str, str]


@dataclass
class Exams:
    data: Path
    scratch: Path

    @cached_property
    def given(self) -> list[ExamRecord]:
        return read_manifest(self.data / "prostate-cohort" / "manifest.csv").exams

    @cached_property
    def automatic(self) -> list[ExamRecord]:
        return fill_masks([replace(each, mask=None) for each in self.given])

    @cached_property
    def automatic_maps(self) -> list[Mapped]:
        return self.left_out(DEFAULT, self.automatic)

    def left_out(self, method: str, exams: list[ExamRecord]) -> list[Mapped]:
        return [
            map_by(method, [each for each in exams if each is not exam], [exam], self.scratch)[0]
            for exam in exams
        ]


def t2_and_mask(record: ExamRecord) -> tuple[Volume, np.ndarray]:
    t2 = in_standard_order(read_3d(record.sequences["t2"], []))
    return t2, resample(read_3d(record.mask, []), t2.grid, nearest=True) != 0


def dice(one: np.ndarray, other: np.ndarray) -> float:
    return float(2 * np.sum(one & other) / (one.sum() + other.sum()))


def ml(voxels: np.ndarray, grid: Grid) -> float:
    return np.count_nonzero(voxels) * grid.voxel_volume_mm3 / 1000


def agreement(grid: Grid, given: np.ndarray, found: np.ndarray) -> Row:
    return {
        "given, ml": f"{ml(given, grid):.0f}",
        "automatic, ml": f"{ml(found, grid):.0f}",
        "Dice": f"{dice(given, found):.3f}",
    }


def overlap(exams: Exams) -> Iterator[Row]:
    """Overlap with the given masks"""
    scores = []
    for given, automatic in zip(exams.given, exams.automatic, strict=True):
        (t2, mask), (_, found) = t2_and_mask(given), t2_and_mask(automatic)
        scores.append(dice(mask, found))
        yield {"exam": given.case} | agreement(t2.grid, mask, found)
    yield {"exam": "mean", "Dice": f"{np.mean(scores):.3f}"}


def hard_images(exams: Exams) -> Iterator[Row]:
    """Real images, cropped or enlarged to be hard, and images with no prostate"""
    for name, t2, given in _hard_images(exams):
        try:
            found = find_gland(t2, shared_network(cache_folder(None)))
        except InputError:
            yield {"image": name, "result": "refused"}
        else:
            on_t2 = resample(found, t2.grid, nearest=True)
            yield {"image": name, "result": "found"} | agreement(t2.grid, given, on_t2)


def _hard_images(exams: Exams) -> Iterator[tuple[str, Volume, np.ndarray]]:
    records = {record.case: record for record in exams.given}
    for case in SMALL, LARGE, WIDE:
        t2, mask = t2_and_mask(records[case])
        slices, rows, columns = nonzero_box(
            mask, (1, *np.ceil(8 / t2.grid.spacing_mm[1:]).astype(int))
        )
        depth, height, width = mask.shape
        boxes = {
            "gland 8 mm from a corner": np.s_[:depth, rows.start : height, columns.start : width],
            "the pelvis beside the gland": np.s_[:depth, :height, columns.stop : width],
            "the slices above the gland": np.s_[slices.stop : depth, :height, :width],
        }
        for name, box in boxes.items():
            if mask[box].size:
                box = tuple(slice(part.start or 0, part.stop) for part in box)
                yield f"{case}, {name}", cropped(t2, box), mask[box]
    t2, mask = t2_and_mask(records[LARGE])
    larger = Grid(t2.grid.shape, t2.grid.affine * [1.25, 1.25, 1.25, 1])
    yield f"{LARGE}, enlarged by a quarter", Volume(t2.data, larger), mask
    for brain in read_manifest(exams.data / "brain-two-sites" / "manifest.csv").exams[::10]:
        flair = read_3d(brain.sequences["t2"], [])
        yield f"brain {brain.case}", flair, np.zeros(flair.grid.shape, bool)


def auc(exams: Exams) -> Iterator[Row]:
    """Voxel AUC within each kind of mask, per patient / pooled, with each exam left out in turn"""
    for method in DEFAULT, FORMULA:
        given = exams.left_out(method, exams.given)
        own = exams.automatic_maps if method == DEFAULT else exams.left_out(method, exams.automatic)
        aucs = (both_aucs(voxel_figures(maps)) for maps in (given, own))
        yield {"method": method} | dict(zip(("given masks", "automatic masks"), aucs, strict=True))


def margin(exams: Exams) -> Iterator[Row]:
    """Volumes in ml over the nine exams, each left out in turn and cut at its model's threshold"""
    plan = FeaturePlan(("t2", "adc", "dwi"), FeatureRecipe(), ())
    totals: dict[str, list[list[float]]] = {}
    for record, mapped in zip(exams.automatic, exams.automatic_maps, strict=True):
        anatomy = anatomy_for_maps(prepare_exam(record, plan), plan)
        around = margin_of(anatomy)
        cancer = load_outlines(record, anatomy, []).painted(around.shape)
        blind = replace(anatomy, margin_ceiling=around.astype(np.float32))
        for name, region, searched in (
            ("gland", anatomy.mask, anatomy),
            ("margin", around, anatomy),
            ("margin, if diffusion were ignored", around, blind),
        ):
            flagged = region & (score_map(searched, mapped.scores) >= mapped.threshold)
            parts = region & cancer, flagged & cancer, region & ~cancer, flagged & ~cancer
            totals.setdefault(name, []).append([ml(part, anatomy.grid) for part in parts])
    columns = "cancer", "cancer flagged", "other tissue", "other tissue flagged"
    for name, rows in totals.items():
        sums = (f"{total:.1f}" for total in np.sum(rows, axis=0))
        yield {"region": name} | dict(zip(columns, sums, strict=True))


PARTS = {part.__name__: part for part in (overlap, hard_images, auc, margin)}


def main(
    data: Path,
    out: Path = Path("results/gland_masks"),
    part: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(PARTS)}.")] = None,
) -> None:
    with TemporaryDirectory() as scratch:
        exams = Exams(data, Path(scratch))
        for name in part or PARTS:
            rows = list(PARTS[name](exams))
            header = list(dict.fromkeys(key for row in rows for key in row))
            table = markdown_table(header, ([row.get(key, "") for key in header] for row in rows))
            text = f"## {PARTS[name].__doc__}\n\n{table}"
            write_text(out / f"{name}.md", text)
            print(text, flush=True)


if __name__ == "__main__":
    typer.run(main)
