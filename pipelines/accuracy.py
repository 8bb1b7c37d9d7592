"""The default beside the paper recipe and an untrained formula: hits, false alarms and stability.

    python -m pipelines.accuracy DATA [--out results/accuracy] [--seed N ...] [--part NAME ...]

DATA holds prostate-cohort/ and brain-two-sites/, each with its manifest.csv. Two paper-size cohorts
are simulated for each seed. It takes about 12 minutes on two cores, and 15 GB of scratch space.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import typer
from scipy import ndimage

from pipelines.methods import FORMULA, METHODS, Mapped, map_by, voxel_figures
from pipelines.recipes import both_aucs, markdown_table
from prostate_da import simulate
from prostate_da.exams.exam import on_t2_grid
from prostate_da.exams.feature_files import voxel_indices
from prostate_da.exams.loading import load_anatomy
from prostate_da.files import write_text
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord

UNSEEN_SEEDS = (201, 202, 203)
POPULATIONS = ("clinic", "paper")
LIKELY = 0.5
ILLEST = 8
MASK_ERRORS_MM = (2, -2)
Row = dict[str, str]


@dataclass(frozen=True)
class Cohorts:
    data: Path
    cache: Path
    seeds: Sequence[int]

    @property
    def real(self) -> list[ExamRecord]:
        return read_manifest(self.data / "prostate-cohort" / "manifest.csv").exams

    def simulated(self, population: str, seed: int) -> tuple[list[ExamRecord], list[ExamRecord]]:
        manifest = self.cache / f"{population}-{seed}" / "manifest.csv"
        if not manifest.exists():
            simulate(manifest.parent, "paper", seed, population=population)
        rows = read_manifest(manifest)
        return rows.of_scanner("1.5T"), rows.of_scanner("3T")

    def left_out(self, method: str, exam: ExamRecord) -> Mapped:
        others = [each for each in self.real if each.case != exam.case]
        return map_by(method, others, [exam], self.cache)[0]


def real_left_out(cohorts: Cohorts) -> Iterator[Row]:
    """Nine real prostates, each left out in turn"""
    for method in METHODS:
        yield on_real(method, [cohorts.left_out(method, exam) for exam in cohorts.real])


def real_from_simulated(cohorts: Cohorts) -> Iterator[Row]:
    """The nine real prostates, trained on 49 simulated exams"""
    for population in POPULATIONS:
        for seed in cohorts.seeds:
            source, _ = cohorts.simulated(population, seed)
            for method in METHODS:
                if method != FORMULA or (population, seed) == (POPULATIONS[0], cohorts.seeds[0]):
                    row = on_real(method, map_by(method, source, cohorts.real, cohorts.cache))
                    yield {"source": "" if method == FORMULA else f"{population} {seed}"} | row


def simulated(cohorts: Cohorts) -> Iterator[Row]:
    """Simulated prostates, 1.5T to 3T"""
    for population in POPULATIONS:
        for seed in cohorts.seeds:
            for method in METHODS:
                exams = map_by(method, *cohorts.simulated(population, seed), cohorts.cache)
                yield {"cohort": f"{population} {seed}"} | on_cohort(method, exams)


def stability(cohorts: Cohorts) -> Iterator[Row]:
    """Change in an exam's sensitivity, mean (largest) of its size"""
    (source, target), cache = cohorts.simulated("paper", cohorts.seeds[0]), cohorts.cache
    benign = [exam for exam in target if exam.benign]
    for method in METHODS:
        usual = {each.case: each for each in map_by(method, source, target, cache)}
        illest = sorted(target, key=lambda exam: usual[exam.case].truth.mean())[-ILLEST:]
        changed = {
            "alone": [map_by(method, source, [exam], cache)[0] for exam in illest],
            f"among the {ILLEST} illest": map_by(method, source, illest, cache),
            "among benign": [map_by(method, source, [exam, *benign], cache)[0] for exam in illest],
        }
        for mm in MASK_ERRORS_MM:
            resized = [
                with_resized_mask(each, mm, cache) if each in illest else each for each in target
            ]
            mapped = zip(target, map_by(method, source, resized, cache), strict=True)
            changed[f"mask {mm:+} mm"] = [each for exam, each in mapped if exam in illest]
        yield {"exams": f"{ILLEST} simulated"} | changes(method, usual, changed)

    source, real = cohorts.simulated("clinic", cohorts.seeds[0])[0], cohorts.real
    for method in METHODS:
        usual = {each.case: each for each in map_by(method, source, real, cache)}
        cancers = [exam for exam in real if usual[exam.case].truth.any()]
        benign = [exam for exam in real if exam not in cancers]
        changed = {
            "alone": [map_by(method, source, [exam], cache)[0] for exam in cancers],
            f"among the {ILLEST} illest": map_by(method, source, cancers, cache),
            "among benign": [map_by(method, source, [exam, *benign], cache)[0] for exam in cancers],
        }
        for mm in MASK_ERRORS_MM:
            resized = [with_resized_mask(exam, mm, cache) for exam in real]
            mapped = map_by(method, source, resized, cache)
            changed[f"mask {mm:+} mm"] = [each for each in mapped if usual[each.case].truth.any()]
        yield {"exams": f"{len(cancers)} real"} | changes(method, usual, changed)


def brain(cohorts: Cohorts) -> Iterator[Row]:
    """Real brains from two hospitals, which have no diffusion images for the formula"""
    rows = read_manifest(cohorts.data / "brain-two-sites" / "manifest.csv")
    for source, target in ("CS", "DU"), ("DU", "CS"):
        for method in (each for each in METHODS if each != FORMULA):
            exams = map_by(method, rows.of_scanner(source), rows.of_scanner(target), cohorts.cache)
            yield {"cohort": f"{source}→{target}"} | on_cohort(method, exams)


PARTS: dict[str, Callable[[Cohorts], Iterator[Row]]] = {
    part.__name__: part
    for part in (real_left_out, real_from_simulated, simulated, stability, brain)
}


def with_resized_mask(record: ExamRecord, mm: float, folder: Path) -> ExamRecord:
    """The exam with a mask that is `mm` larger all round, or smaller if that is negative."""
    anatomy = load_anatomy(record, [])
    mask, spacing_mm = anatomy.mask, anatomy.grid.spacing_mm
    outside_mm, inside_mm = (ndimage.distance_transform_edt(m, spacing_mm) for m in (~mask, mask))
    resized = outside_mm <= mm if mm > 0 else inside_mm > -mm
    path = folder / f"{record.case}-mask{mm:+}.nii.gz"
    write_nifti(path, on_t2_grid(anatomy, resized))
    return replace(record, mask=Source(path))


def hits(method: str, exams: Sequence[Mapped]) -> Row:
    peaks = [each.peak_is_on_lesion() for each in exams if each.truth.any()]
    aucs = both_aucs(voxel_figures(exams))
    return {"method": method, "AUC": aucs, "peak on a lesion": f"{sum(peaks)} of {len(peaks)}"}


def on_real(method: str, exams: Sequence[Mapped]) -> Row:
    cancers = [each for each in exams if each.truth.any()]
    level = exams[0].threshold if method == FORMULA else LIKELY
    flagged_ml = [each.ml(each.scores > level) for each in exams if each not in cancers]
    row = hits(method, exams) | {"ml flagged in benign exams": listed(flagged_ml, 1)}
    if method == FORMULA:
        return row
    ratio = sum(each.ml(each.scores) for each in exams) / sum(each.ml(each.truth) for each in exams)
    candidates = [each.candidate_ratio() for each in cancers]
    return row | {
        "predicted / true volume": f"{ratio:.2f}",
        "candidate / lesion volume": f"{np.median(candidates):.2f} ({listed(candidates, 1)})",
    }


def on_cohort(method: str, exams: Sequence[Mapped]) -> Row:
    level = exams[0].threshold if method == FORMULA else LIKELY
    alarms = [each.scores.max() >= level for each in exams if not each.truth.any()]
    row = hits(method, exams) | {"benign exams flagged": f"{sum(alarms)} of {len(alarms)}"}
    if method == FORMULA:
        return row
    figures = voxel_figures(exams)
    rate = figures["cancer_rate"]
    return row | {
        "mean probability / rate": f"{figures['mean_probability'] / rate:.2f}",
        "Brier / constant's": f"{figures['brier'] / (rate * (1 - rate)):.2f}",
    }


def changes(method: str, usual: dict[str, Mapped], changed: dict[str, list[Mapped]]) -> Row:
    row = {"method": method}
    for name, exams in changed.items():
        moves = np.abs([sensitivity_change(usual[each.case], each) for each in exams])
        row[name] = f"{moves.mean():.3f} ({moves.max():.3f})"
    return row


def sensitivity_change(before: Mapped, after: Mapped) -> float:
    """At each run's own operating point, on the cancer that lies in both masks."""
    cancer = set(cancer_voxels(before)) & set(cancer_voxels(after))
    sensitivities = [
        np.mean([found for voxel, found in cancer_voxels(each).items() if voxel in cancer])
        for each in (before, after)
    ]
    return float(sensitivities[1] - sensitivities[0])


def cancer_voxels(exam: Mapped) -> dict[tuple[int, ...], bool]:
    """Whether each is found, by its index in the T2."""
    indices = voxel_indices(exam.anatomy)[exam.truth].tolist()
    return dict(zip(map(tuple, indices), exam.scores[exam.truth] >= exam.threshold, strict=True))


def listed(values: Sequence[float], digits: int) -> str:
    return ", ".join(f"{value:.{digits}f}" for value in values)


def main(
    data: Path,
    out: Path = Path("results/accuracy"),
    seed: Annotated[list[int] | None, typer.Option(help="May be repeated.")] = None,
    part: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(PARTS)}.")] = None,
) -> None:
    with TemporaryDirectory() as scratch:
        cohorts = Cohorts(data, Path(scratch), seed or UNSEEN_SEEDS)
        for name in part or PARTS:
            text = report(name, cohorts)
            write_text(out / f"{name}.md", text)
            print(text, flush=True)


def report(name: str, cohorts: Cohorts) -> str:
    rows = list(PARTS[name](cohorts))
    header = list(dict.fromkeys(key for row in rows for key in row))
    table = markdown_table(header, ([row.get(key, "") for key in header] for row in rows))
    return f"## {PARTS[name].__doc__}\n\nAUCs are for voxels, per patient / pooled.\n\n{table}"


if __name__ == "__main__":
    typer.run(main)
