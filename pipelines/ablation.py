"""The default against the paper recipe, and against itself with one part changed at a time.

    python -m pipelines.ablation DATA [--out results/ablation] [--seed N ...]

DATA holds brain-two-sites/ and prostate/, each with its manifest.csv. A paper-size cohort is
simulated for each seed. It takes about 30 minutes on two cores, and 15 GB of scratch space.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from pipelines.degraded import degraded, gain, motion, noise, shading
from pipelines.recipes import PAPER, SHARES_KEPT, both_aucs, markdown_table
from prostate_da import Experiment, evaluate, predict, run, simulate
from prostate_da.files import write_json, write_text
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.writing import write_manifest

Figures = dict[str, float]
Results = dict[str, dict[str, Figures]]  # cohort -> variant -> figures

UNSEEN_SEEDS = (101, 102, 103, 104, 105, 106)
FOLDS = 5
DEFAULT, BEST_PAPER, OWN_LABELS = "default", "paper recipe, best k", "trained on the target"
BIAS, RIGID = "with coil-bias correction", "with rigid alignment"
RAW, MEAN_SD = "no per-exam normalisation", "mean and SD for the scaling"
NO_ATLAS = "no atlas step"
SELECTIONS: dict[str, dict[str, Any]] = {
    DEFAULT: {},
    "all features": {"k": "all"},
    "the most stable third": {"selection": "most_stable"},
    "a random third": {"selection": "random"},
}
VARIANTS = SELECTIONS | {
    RAW: {"features": {"normalise": False}},
    NO_ATLAS: {"atlas": False},
    "no excess features": {"features": {"excess": False}},
    "no context or excess features": {"features": {"context": False}},
    "no per-scanner scaling": {"adaptation": "none"},
    MEAN_SD: {"robust_scaling": False},
    "logistic regression": {"classifier": "logistic"},
    "no spatial step": {"spatial": False},
    BIAS: {"features": {"correct_bias": True}},
    RIGID: {"features": {"register": True}},
}


def measure(
    experiment: Experiment, variants: list[str], *, paper: bool = True
) -> dict[str, Figures]:
    trials = ((name, experiment.trial(VARIANTS[name])) for name in variants)
    results = {name: t.figures() | {"k": t.features_read, "d": t.features} for name, t in trials}
    if paper:
        # Picked with the target's labels, for each AUC apart, which favours the paper.
        by_k = [experiment.trial(PAPER | {"k": k}).figures() for k in SHARES_KEPT]
        results[BEST_PAPER] = {
            key: max(each[key] for each in by_k) for key in by_k[0] if "auc" in key
        }
    return results


def brain_cohorts(manifest: Path) -> Iterator[tuple[str, dict[str, Figures]]]:
    with TemporaryDirectory() as cache:
        for source, target in ("CS", "DU"), ("DU", "CS"):
            pair = {"source": source, "target": target, "cache": cache}
            variants = [name for name in VARIANTS if name != RIGID]  # There is no diffusion.
            yield f"real brain {source}→{target}", measure(Experiment(manifest, **pair), variants)
            noisy = Experiment(degraded(manifest, target, noise, Path(cache, target)), **pair)
            yield f"noisy brain {source}→{target}", measure(noisy, list(SELECTIONS))
    yield "real brain CS→DU, gain in new exams", with_gain_in_new_exams(manifest, "CS", "DU")


def simulated_cohorts(
    seed: int, data: Path, is_first: bool
) -> Iterator[tuple[str, dict[str, Figures]]]:
    """Only the first seed gets every variant, and the targets with a known fault."""
    with TemporaryDirectory() as scratch:
        cache = Path(scratch)
        manifest = simulate(cache / "cohort", "paper", seed)
        pair = {"source": "1.5T", "target": "3T", "cache": cache}
        variants = list(VARIANTS) if is_first else [*SELECTIONS, NO_ATLAS]
        results = measure(Experiment(manifest, **pair), variants)
        yield f"simulated, seed {seed}", results | {OWN_LABELS: cross_validated(manifest, cache)}
        yield f"real prostate, from seed {seed}", on_real_exams(manifest, data, cache)
        if not is_first:
            return
        yield from with_other_cancer_rates(manifest, pair)
        yield "simulated, gain in new exams", with_gain_in_new_exams(manifest, "1.5T", "3T")
        for fault, variant in (shading, BIAS), (motion, RIGID):
            faulty = Experiment(degraded(manifest, "3T", fault, cache / fault.__name__), **pair)
            yield (
                f"simulated, with {fault.__name__}",
                measure(faulty, [DEFAULT, variant], paper=False),
            )


def with_other_cancer_rates(
    manifest: Path, pair: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Figures]]]:
    """The third of the target with the least cancer, and the third with the most."""
    truth, rows = Experiment(manifest, **pair).trial(PAPER).truth, read_manifest(manifest)
    target = sorted(rows.of_scanner(pair["target"]), key=lambda each: truth[each.patient].mean())
    third, path = len(target) // 3, pair["cache"] / "third.csv"
    for amount, exams in ("least", target[:third]), ("most", target[-third:]):
        write_manifest(path, rows.of_scanner(pair["source"]) + exams)
        yield f"simulated, {amount} cancer", measure(Experiment(path, **pair), [DEFAULT])


def with_gain_in_new_exams(manifest: Path, source: str, target: str) -> dict[str, Figures]:
    """The units change only after the model is made, so selection cannot steer round them."""
    results = {}
    with TemporaryDirectory() as scratch:
        cache = Path(scratch)
        new = degraded(manifest, target, gain, cache / "new")
        for name in DEFAULT, RAW:
            out, config = cache / name, VARIANTS[name] | {"comparisons": False}
            run(manifest, source=source, target=target, out=out / "run", config=config, cache=cache)
            predict(out / "run" / "model.pda", new, out / "maps", scanner=target)
            metrics = evaluate(out / "maps", new, out / "report", scanner=target).metrics or {}
            results[name] = {k: metrics[f"voxel_{k}"] for k in ("auc_per_patient", "auc_pooled")}
    return results


def cross_validated(manifest: Path, cache: Path) -> Figures:
    """The default pipeline, trained on other 3T patients' labels."""
    records, probability, truth, sizes = read_manifest(manifest).of_scanner("3T"), {}, {}, {}
    for fold in range(FOLDS):
        sides = ["test" if number % FOLDS == fold else "train" for number in range(len(records))]
        split = [replace(each, scanner=side) for each, side in zip(records, sides, strict=True)]
        write_manifest(cache / "fold.csv", split)
        experiment = Experiment(cache / "fold.csv", source="train", target="test", cache=cache)
        trial = experiment.trial({"adaptation": "none"})  # Both sides are one scanner.
        probability |= trial.probability
        truth |= trial.truth
        sizes |= trial.voxel_mm3
    return replace(trial, probability=probability, truth=truth, voxel_mm3=sizes).figures()


def on_real_exams(simulated: Path, data: Path, cache: Path) -> dict[str, Figures]:
    """Each real exam's AUC from simulated 1.5T exams: with all four as the target, and alone."""
    source = read_manifest(simulated).of_scanner("1.5T")
    real = [
        replace(e, scanner="real") for e in read_manifest(data / "prostate" / "manifest.csv").exams
    ]

    def aucs(target: list, variant: str = DEFAULT) -> Figures:
        write_manifest(cache / "real.csv", source + target)
        experiment = Experiment(cache / "real.csv", source="1.5T", target="real", cache=cache)
        return experiment.trial(VARIANTS[variant]).patient_aucs()

    together = aucs(real)
    alone = {each.case: aucs([each])[each.patient] for each in real if each.patient in together}
    return {
        "among four exams": together,
        "as the only target exam": alone,
        **{f"among four, {variant}": aucs(real, variant) for variant in (MEAN_SD, RAW)},
    }


def tables(results: Results) -> str:
    real = {name: found for name, found in results.items() if DEFAULT not in found}
    cohorts = {name: found for name, found in results.items() if DEFAULT in found}
    against_paper = markdown_table(
        [
            "cohort",
            "default",
            BEST_PAPER,
            "error ratio",
            "features",
            OWN_LABELS,
            "mean probability / cancer rate",
            "Brier / constant guess",
        ],
        (_against_paper(name, found) for name, found in cohorts.items() if BEST_PAPER in found),
    )
    variants = markdown_table(
        ["variant", *cohorts],
        (
            [v, *(both_aucs(found[v]) if v in found else "" for found in cohorts.values())]
            for v in VARIANTS
        ),
    )
    transfer = markdown_table(
        ["cohort", "target", "AUC"],
        (
            [name, target, ", ".join(f"{case} {value:.3f}" for case, value in aucs.items())]
            for name, found in real.items()
            for target, aucs in found.items()
        ),
    )
    return "\n".join(["Voxel AUC, per patient / pooled.\n", against_paper, variants, transfer])


def _against_paper(name: str, found: dict[str, Figures]) -> list[str]:
    ours, paper = found[DEFAULT], found[BEST_PAPER]
    rate = ours["cancer_rate"]
    return [
        name,
        both_aucs(ours),
        both_aucs(paper),
        " / ".join(f"{(1 - ours[key]) / (1 - paper[key]):.2f}" for key in paper),
        f"{ours['k']} of {ours['d']}",
        both_aucs(found[OWN_LABELS]) if OWN_LABELS in found else "",
        f"{ours['mean_probability']:.3f} / {rate:.3f}",
        f"{ours['brier']:.3f} / {rate * (1 - rate):.3f}",
    ]


def main(
    data: Path,
    out: Path = Path("results/ablation"),
    seed: Annotated[list[int] | None, typer.Option(help="May be repeated.")] = None,
) -> None:
    studies = [brain_cohorts(data / "brain-two-sites" / "manifest.csv")]
    studies += [
        simulated_cohorts(each, data, n == 0) for n, each in enumerate(seed or UNSEEN_SEEDS)
    ]
    results: Results = {}
    for study in studies:
        for name, found in study:
            results[name] = found
            write_json(out / "ablation.json", results)
    write_text(out / "tables.md", tables(results))
    print(tables(results), f"Wrote {out / 'tables.md'}", sep="\n")


if __name__ == "__main__":
    typer.run(main)
