"""The paper recipe as a plain script on public libraries: the peer of the end-to-end benchmark.

    python -m benchmarks.plain_script MANIFEST SOURCE TARGET OUT [SEEDS]

It uses nothing of prostate_da. It reads labelled NIfTI exams with T2, ADC and DCE, checks nothing,
and works only on the gland's bounding box, and within that on the gland's voxels.
With SEEDS it repeats all but the features that many times, and gives the mean AUCs.
"""

import csv
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import itk
import numpy as np
import ot
import SimpleITK as sitk
from joblib import Parallel, delayed
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special
from scipy.integrate import cumulative_trapezoid
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler, scale
from sklearn.svm import LinearSVC

SPACING_MM = 0.8
RADIUS = 4
LEVELS = 32
SOURCE_VOXELS, CANCER_SHARE, TARGET_VOXELS = 1500, 0.4, 50_000
NEIGHBOURS = (0, 1), (1, 0), (1, 1), (1, -1)


@dataclass
class Exam:
    """Features are those of `region` on `grid`. `mask` and `truth` are on the T2's own voxels."""

    case: str
    grid: sitk.Image
    region: np.ndarray
    features: np.ndarray
    in_gland: np.ndarray
    cancer: np.ndarray
    mask: sitk.Image
    truth: np.ndarray


def working_grid(mask: sitk.Image) -> sitk.Image:
    """The gland's bounding box and room for the windows, at the study's in-plane spacing."""
    (box,) = ndimage.find_objects(sitk.GetArrayViewFromImage(mask))
    start, stop = np.array([(axis.start, axis.stop) for axis in box[::-1]]).T
    spacing = np.array([SPACING_MM, SPACING_MM, mask.GetSpacing()[2]])
    step, margin = spacing / mask.GetSpacing(), np.array([RADIUS + 2, RADIUS + 2, 0])
    size = np.ceil((stop - start) / step).astype(int) + 2 * margin
    grid = sitk.Image(size.tolist(), sitk.sitkUInt8)
    grid.SetOrigin(mask.TransformContinuousIndexToPhysicalPoint(start - margin * step))
    grid.SetSpacing(spacing)
    grid.SetDirection(mask.GetDirection())
    return grid


def on_grid(image: sitk.Image, grid: sitk.Image, interpolator: int = sitk.sitkLinear) -> np.ndarray:
    resampled = sitk.Resample(image, grid, sitk.Transform(), interpolator, 0, sitk.sitkFloat32)
    return sitk.GetArrayFromImage(resampled)


def windows_of(image: np.ndarray, region: np.ndarray, radius: int = RADIUS) -> np.ndarray:
    view = sliding_window_view(image, (2 * radius + 1,) * 2, axis=(1, 2))
    return view[region[:, radius:-radius, radius:-radius]]


def first_order(image: np.ndarray, region: np.ndarray) -> list[np.ndarray]:
    values = np.sort(windows_of(image, region).reshape(-1, (2 * RADIUS + 1) ** 2), axis=1)
    mean = values.mean(axis=1)
    centred = values - mean[:, None]
    squared = centred * centred
    variance = squared.mean(axis=1) + 1e-12
    skewness = (squared * centred).mean(axis=1) / variance**1.5
    kurtosis = (squared * squared).mean(axis=1) / variance**2
    median, extent = values[:, values.shape[1] // 2], values[:, -1] - values[:, 0]
    deviation = np.abs(centred).mean(axis=1)
    return [mean, median, np.sqrt(variance), deviation, extent, skewness, kurtosis]


def itk_haralick(levels: np.ndarray, region: np.ndarray) -> list[np.ndarray]:
    """Energy, entropy, two correlations, homogeneity, contrast, cluster shade and prominence."""
    # Stacked into one 2D image, so that windows stay in-plane and one call uses every core.
    # The grid's margin keeps the slices apart. ITK counts only pairs inside the mask.
    image = itk.image_from_array(levels.reshape(-1, levels.shape[2]))
    mask = itk.image_from_array(region.reshape(-1, levels.shape[2]).astype(np.uint8))
    texture = itk.CoocurrenceTextureFeaturesImageFilter.New(image)
    texture.SetMaskImage(mask)
    texture.SetNumberOfBinsPerAxis(LEVELS)
    texture.SetHistogramMinimum(0)
    texture.SetHistogramMaximum(LEVELS)
    texture.SetNeighborhoodRadius([RADIUS, RADIUS])
    texture.Update()
    maps = itk.array_view_from_image(texture.GetOutput())
    return list(np.nan_to_num(maps.reshape(*levels.shape, -1)[region]).T)


def other_haralick(levels: np.ndarray, region: np.ndarray) -> list[np.ndarray]:
    """The five that ITK lacks and that need no full matrix, from sum and difference histograms."""
    windows = windows_of(levels, region)
    count, width = len(windows), 2 * RADIUS + 1
    sums, differences = [], []
    for down, right in NEIGHBOURS:
        first = windows[:, : width - down, max(-right, 0) : width - max(right, 0)]
        second = windows[:, down:, max(right, 0) : width - max(-right, 0)]
        sums.append((first + second).reshape(count, -1))
        differences.append(np.abs(first - second).reshape(count, -1))

    def histograms(parts: list[np.ndarray], bins: int) -> np.ndarray:
        cells = np.hstack(parts) + bins * np.arange(count)[:, None]
        return np.bincount(cells.ravel(), minlength=count * bins).reshape(count, bins)

    of_sums, of_differences = histograms(sums, 2 * LEVELS), histograms(differences, LEVELS)
    pairs = of_sums[0].sum()
    entropy_of_count = special.entr(np.arange(pairs + 1) / pairs)
    sum_average = of_sums @ np.arange(2 * LEVELS) / pairs
    dissimilarity = of_differences @ np.arange(LEVELS) / pairs
    squares = of_sums @ np.arange(2 * LEVELS) ** 2 + of_differences @ np.arange(LEVELS) ** 2
    variance = (squares / pairs - sum_average**2) / 4
    entropies = [entropy_of_count[counts].sum(axis=1) for counts in (of_sums, of_differences)]
    return [variance, sum_average, *entropies, dissimilarity]


def gradients(image: np.ndarray, region: np.ndarray) -> list[np.ndarray]:
    near = windows_of(image, region, 1).reshape(-1, 9)
    ring = near[:, [0, 1, 2, 5, 8, 7, 6, 3]]
    sobel = [ring @ np.roll([1.0, 2, 1, 0, -1, -2, -1, 0], turn) for turn in range(4)]
    kirsch = [ring @ np.roll([5.0, 5, 5, -3, -3, -3, -3, -3], turn) for turn in range(8)]
    laplacian = ring[:, 1::2].sum(axis=1) - 4 * near[:, 4]
    smooth = ndimage.gaussian_gradient_magnitude(image, 1.0, axes=(1, 2))[region]
    return [*sobel, np.hypot(sobel[0], sobel[2]), np.max(kirsch, axis=0), laplacian, smooth]


def image_features(image: np.ndarray, region: np.ndarray) -> list[np.ndarray]:
    low, high = np.percentile(image[region], [1, 99])
    levels = np.clip((image - low) / (high - low) * LEVELS, 0, LEVELS - 1).astype(np.int16)
    haralick = itk_haralick(levels, region) + other_haralick(levels, region)
    return [image[region], *first_order(image, region), *haralick, *gradients(image, region)]


def parker_plasma(minutes: np.ndarray) -> np.ndarray:
    first = 0.809 / 0.0563 * np.exp(-0.5 * ((minutes - 0.17046) / 0.0563) ** 2)
    second = 0.330 / 0.132 * np.exp(-0.5 * ((minutes - 0.365) / 0.132) ** 2)
    tail = 1.050 * np.exp(-0.1685 * minutes) * special.expit(38.078 * (minutes - 0.483))
    return ((first + second) / np.sqrt(2 * np.pi) + tail) / (1 - 0.42)


def tofts(concentration: np.ndarray, minutes: np.ndarray) -> list[np.ndarray]:
    """Linear least squares of C = Ktrans ∫plasma - kep ∫C, for all voxels at once."""
    fine = np.linspace(0, minutes[-1], 1000)
    plasma = np.interp(minutes, fine, cumulative_trapezoid(parker_plasma(fine), fine, initial=0))
    tissue = -cumulative_trapezoid(concentration, minutes, initial=0)
    pp, pt, tt = plasma @ plasma, tissue @ plasma, (tissue * tissue).sum(axis=1)
    pc, tc = concentration @ plasma, (tissue * concentration).sum(axis=1)
    determinant = pp * tt - pt * pt + 1e-12
    ktrans = np.clip((tt * pc - pt * tc) / determinant, 0, 5)
    kep = np.clip((pp * tc - pt * pc) / determinant, 0.01, 10)
    return [ktrans, kep, np.minimum(ktrans / kep, 1)]


def dce_features(path: Path, grid: sitk.Image, region: np.ndarray) -> list[np.ndarray]:
    series = sitk.ReadImage(path)
    sidecar = json.loads(path.with_name(path.name.replace(".nii.gz", ".json")).read_text())
    times_s = np.array(sidecar["FrameTimesStart"])
    frames = np.stack([on_grid(series[:, :, :, i], grid) for i in range(len(times_s))])
    mean = frames[:, region].mean(axis=1)
    arrival = max(np.argmax(mean > mean[0] + 0.1 * (mean.max() - mean[0])) - 1, 0)
    baseline = np.maximum(frames[: arrival + 1].mean(axis=0), 0.2 * mean[0])
    minutes = (times_s[arrival:] - times_s[arrival]) / 60
    early = frames[arrival + np.abs(minutes - 0.5).argmin()] / baseline - 1

    curves = (frames[arrival:, region] / baseline[region] - 1).T.astype(float)
    peak, time_to_peak = curves.max(axis=1), minutes[curves.argmax(axis=1)]
    wash_in = (np.diff(curves) / np.diff(minutes)).max(axis=1)
    late, initial = minutes >= 1, minutes <= 1
    wash_out = -np.polyfit(minutes[late], curves[:, late].T, 1)[0]
    area = np.trapezoid(curves[:, initial], minutes[initial])
    shape = [peak, time_to_peak, wash_in, wash_out, area]
    return image_features(early, region) + shape + tofts(curves / 6, minutes)


def load_exam(row: dict[str, str], folder: Path) -> Exam:
    mask = sitk.ReadImage(folder / row["mask"]) > 0
    lesions = mask * 0 if row["lesions"] == "none" else sitk.ReadImage(folder / row["lesions"]) > 0
    grid = working_grid(mask)
    # Every working voxel that the gland touches, so that the map is whole at the gland's edge.
    gland_share = on_grid(mask, grid)
    region = gland_share > 0.01
    columns = []
    for sequence in ("t2", "adc"):
        columns += image_features(on_grid(sitk.ReadImage(folder / row[sequence]), grid), region)
    columns += dce_features(folder / row["dce"], grid, region)
    features = np.array(columns, np.float32).T
    cancer = on_grid(lesions, grid, sitk.sitkNearestNeighbor)[region] > 0
    truth = sitk.GetArrayFromImage(lesions)[sitk.GetArrayViewFromImage(mask) > 0]
    in_gland = gland_share[region] >= 0.5
    return Exam(row["case"], grid, region, features, in_gland, cancer, mask, truth)


def load_scanner(manifest: Path, scanner: str) -> list[Exam]:
    """A scanner's exams, with each feature z-scored over that scanner's gland voxels."""
    with manifest.open(newline="", encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["scanner"] == scanner]
    threads = Parallel(n_jobs=-1, prefer="threads")
    exams = threads(delayed(load_exam)(row, manifest.parent) for row in rows)
    scaler = StandardScaler()
    for exam in exams:
        scaler.partial_fit(exam.features[exam.in_gland])
    for exam in exams:
        exam.features = scaler.transform(exam.features, copy=False)
    return exams


def draw_evenly(tables: list[np.ndarray], total: int, rng: np.random.Generator) -> np.ndarray:
    tables = [table for table in tables if len(table)]
    counts = map(len, np.array_split(np.arange(total), len(tables)))
    return np.vstack([
        table[rng.choice(len(table), count, replace=count > len(table))]
        for table, count in zip(tables, counts, strict=True)
    ])  # fmt: skip


def stable_features(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The more stable half of the features."""
    source, target = source.astype(float), target.astype(float)
    plan, log = ot.emd([], [], ot.dist(scale(source), scale(target)), numItermax=10**9, log=True)
    assert log["warning"] is None, log["warning"]
    matched = target[plan.argmax(axis=1)]
    cost = np.log1p(ot.dist(scale(source.T), scale(matched.T)))
    uniform = ot.unif(len(cost))
    stability = np.diag(ot.sinkhorn(uniform, uniform, cost, 1.0))
    return np.argsort(-stability)[: len(stability) // 2]


def write_map(exam: Exam, scores: np.ndarray, path: Path) -> np.ndarray:
    """Write the map on the T2's grid, and return its values in the gland."""
    resampled = []
    for values in (special.expit(scores), 1.0):
        array = np.zeros(exam.region.shape, np.float32)
        array[exam.region] = values
        image = sitk.GetImageFromArray(array)
        image.CopyInformation(exam.grid)
        resampled.append(on_grid(image, exam.mask))
    gland = sitk.GetArrayViewFromImage(exam.mask) > 0
    probability = gland * resampled[0] / np.maximum(resampled[1], 1e-6)
    image = sitk.GetImageFromArray(probability)
    image.CopyInformation(exam.mask)
    sitk.WriteImage(image, path, compressionLevel=1)
    return probability[gland]


def aucs(source: list[Exam], target: list[Exam], out: Path, seed: int) -> tuple[float, float]:
    """Per patient, and pooled."""
    rng = np.random.default_rng(seed)
    cancers = round(CANCER_SHARE * SOURCE_VOXELS)
    cancer = draw_evenly([e.features[e.in_gland & e.cancer] for e in source], cancers, rng)
    benign_tables = [e.features[e.in_gland & ~e.cancer] for e in source]
    samples = np.vstack([cancer, draw_evenly(benign_tables, SOURCE_VOXELS - cancers, rng)])
    pool = np.vstack([exam.features[exam.in_gland] for exam in target])
    pool = pool[rng.choice(len(pool), min(TARGET_VOXELS, len(pool)), replace=False)]

    kept = stable_features(samples, pool)
    model = LinearSVC().fit(samples[:, kept], np.arange(SOURCE_VOXELS) < cancers)
    (out / "maps").mkdir(parents=True, exist_ok=True)
    scored = []
    for exam in target:
        path = out / "maps" / f"{exam.case}_probability.nii.gz"
        scores = model.decision_function(exam.features[:, kept])
        scored.append((exam.truth, write_map(exam, scores, path)))
    per_patient = [roc_auc_score(truth, scores) for truth, scores in scored if truth.any()]
    pooled = roc_auc_score(*map(np.concatenate, zip(*scored, strict=True)))
    return float(np.mean(per_patient)), pooled


def main(manifest: Path, source_name: str, target_name: str, out: Path, seeds: int) -> None:
    itk.CoocurrenceTextureFeaturesImageFilter  # noqa: B018  (loaded lazily, and not thread-safely)
    source, target = load_scanner(manifest, source_name), load_scanner(manifest, target_name)
    means = np.mean([aucs(source, target, out, seed) for seed in range(seeds)], axis=0).tolist()
    metrics = dict(zip(("voxel_auc_per_patient", "voxel_auc_pooled"), means, strict=True))
    (out / "metrics.json").write_text(json.dumps(metrics, indent=2))


if __name__ == "__main__":
    if len(sys.argv) not in (5, 6):
        sys.exit(__doc__)
    manifest, source_name, target_name, out, seeds, *_ = *sys.argv[1:], "1"
    main(Path(manifest), source_name, target_name, Path(out), int(seeds))
