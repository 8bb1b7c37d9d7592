"""A simulated two-scanner cohort on disk, with its manifest."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from prostate_da.errors import InputError
from prostate_da.files import write_csv, write_json, write_text
from prostate_da.imaging.nifti import write_nifti
from prostate_da.outputs import staged_output
from prostate_da.progress import progress
from prostate_da.simulation.acquisition import Acquisition, frame_starts_s, phantom_lattice
from prostate_da.simulation.phantom import make_phantom
from prostate_da.simulation.populations import POPULATIONS, Patient
from prostate_da.simulation.scanners import SCANNERS, Scanner

EXAMS = {"demo": (10, 8), "paper": (49, 41)}
MAX_EXAMS_A_SCANNER = 9999
IMAGE_COLUMNS = "t2", "adc", "dwi", "dce", "mask", "zones", "lesions"
COLUMNS = "case", "patient", "scanner", *IMAGE_COLUMNS, "simulated"


@dataclass(frozen=True)
class ExamPlan:
    case: str
    scanner: Scanner
    patient: Patient
    seed: np.random.SeedSequence


def simulate(
    folder: str | Path,
    size: str = "demo",
    seed: int = 0,
    *,
    population: str = "paper",
    exams: tuple[int, int] | None = None,
    scanners: tuple[Scanner, Scanner] = SCANNERS,
    overwrite: bool = False,
) -> Path:
    """Write simulated 1.5T and 3T exams into `folder`, and return the path of their manifest.

    `size` is "demo" or "paper". `exams` gives the two scanners' numbers of exams in its place.
    `population` is "paper", where most have cancer, or "clinic", where most have none.
    `scanners` are the two protocols.
    """
    manifest = Path(folder) / "manifest.csv"
    plans = plan_cohort(_exam_counts(size, exams), seed, population, scanners)
    with staged_output(
        manifest.parent, "simulate", overwrite=overwrite, last=[manifest.name]
    ) as output:
        output.names.update(f"{plan.case}/lesions.nii.gz" for plan in plans)
        rows = []
        with progress("Simulating exams", len(plans)) as advance, threadpool_limits(1):
            threads = Parallel(n_jobs=-1, backend="threading", return_as="generator")
            for row in threads(delayed(_write_exam)(plan, output.staging) for plan in plans):
                rows.append(row)
                advance()
        write_csv(output.staging / manifest.name, COLUMNS, rows)
    return manifest


def _exam_counts(size: str, exams: tuple[int, int] | None) -> tuple[int, int]:
    if size not in EXAMS:
        raise InputError(f"there is no cohort size {size!r}", f"Use {' or '.join(EXAMS)}.")
    counts = EXAMS[size] if exams is None else exams
    if len(counts) != 2 or not all(1 <= count <= MAX_EXAMS_A_SCANNER for count in counts):
        raise InputError(
            f"exams is {exams}, where two numbers from 1 to {MAX_EXAMS_A_SCANNER} are expected",
            "Give the numbers of 1.5T and 3T exams, such as exams=(20, 15).",
        )
    return counts


def plan_cohort(
    counts: tuple[int, int],
    seed: int,
    population: str = "paper",
    scanners: tuple[Scanner, Scanner] = SCANNERS,
) -> list[ExamPlan]:
    if seed < 0:
        raise InputError(f"the seed is {seed}", "Use a whole number, 0 or more.")
    if population not in POPULATIONS:
        raise InputError(
            f"there is no population {population!r}", f"Use {' or '.join(POPULATIONS)}."
        )
    plans = []
    seeds = np.random.SeedSequence(seed).spawn(len(scanners))
    for scanner, count, own_seed in zip(scanners, counts, seeds, strict=True):
        patients = POPULATIONS[population](count, scanner, np.random.default_rng(own_seed))
        exams = zip(patients, own_seed.spawn(count), strict=True)
        plans += [
            ExamPlan(f"{scanner.case_prefix}-{number:03}", scanner, patient, child)
            for number, (patient, child) in enumerate(exams, start=1)
        ]
    return plans


def _manifest_row(case: str, scanner: str, benign: bool) -> list[str]:
    files = [f"{case}/{column}.nii.gz" for column in IMAGE_COLUMNS]
    return [case, case, scanner, *files[:-1], "none" if benign else files[-1], "yes"]


def _write_exam(plan: ExamPlan, cohort_folder: Path) -> list[str]:
    """Write one exam's files, and return its row of the manifest."""
    rng = np.random.default_rng(plan.seed)
    lattice = phantom_lattice(plan.scanner, plan.patient)
    phantom = make_phantom(lattice, plan.patient, rng)
    acquisition = Acquisition(phantom, plan.scanner, rng)
    volumes = {"t2": acquisition.t2(), "dce": acquisition.dce()}
    volumes["adc"], volumes["dwi"] = acquisition.diffusion()
    volumes["mask"] = acquisition.mask(np.minimum(phantom.zones, 1))
    volumes["zones"] = acquisition.mask(phantom.zones)
    benign = plan.patient.cancer_share == 0
    folder = cohort_folder / plan.case
    if not benign:
        volumes["lesions"] = acquisition.mask(phantom.lesions)
    for name, volume in volumes.items():
        write_nifti(folder / f"{name}.nii.gz", volume)
    write_json(folder / "t2.json", {"Simulated": True})  # So that `scan` can tell.
    write_text(folder / "dwi.bval", f"{plan.scanner.high_b_value:g}\n")
    write_json(folder / "dce.json", {"FrameTimesStart": frame_starts_s(plan.scanner).tolist()})
    return _manifest_row(plan.case, plan.scanner.name, benign)
