"""Finding what changed in each sequence between two scanners, and how to undo it, with no labels.

Each test compares medians over patients, so that no patient's cancer passes for the scanner.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations

import numpy as np

from prostate_da.adaptation.domains import quartile_scaling
from prostate_da.adaptation.learners import LIMIT_IN_SD
from prostate_da.errors import InputError
from prostate_da.features.corrections import (
    OWN_SHARE_OF_SHADING,
    Correction,
    log_signal_model,
    logarithm,
)
from prostate_da.features.polarity import polarity
from prostate_da.model.intensities import Intensities
from prostate_da.transport.matching import match_standardised

PATIENTS = 12  # From each side. More would hardly move a median.
# A change must exceed this many standard errors, and more where one odd patient could make it.
CHANCE_SES, ONE_PATIENT_SES = 2.0, 3.0
# The least changes that are acted on. The scaling of features takes care of smaller ones.
LEAST_SHADING = 0.15  # In log signal, for each SD of the gland's extent.
CLEAR_SHADING = 0.3  # The bright peripheral zone alone tilts real T2s by up to 0.25.
LEAST_LOG_ADC_RATIO = 0.25
LEAST_B_VALUE = 750.0  # Small groups of real patients, drawn by chance, differ by nearly this.
LEAST_POLARITY = 0.2
NOISY_COHERENCE, USELESS_COHERENCE = 0.65, 0.1  # As shares of the source's.
SMOOTHING_MM = 2.0  # For as much noise as signal.
# Inverting a sequence must save this much log transport cost, and more with few patients.
LEAST_SAVING, SAVING_BY_CHANCE = 0.05, 0.25
TRANSPORTED_VOXELS = 480
_ADC_QUANTILES = np.linspace(0.25, 0.9, 14)  # Most cancer lies below them.
_MEDIAN_SE = 1.25  # Over that of a mean.
_NEVER_SHADED = "adc", "dce"  # In these, a coil's gain cancels.
_NEGATED_DWI = Correction("dwi", "linear", (-1.0, 0.0))
Exams = Sequence[Intensities]


def source_corrections(source: Exams) -> tuple[Correction, ...]:
    """A clearly shaded source is flattened. The prior would take its bright side for cancer."""
    fields = {
        name: np.median([_signal_model(name, exam)[:4] for exam in source], axis=0)
        for name in source[0].values
        if name not in _NEVER_SHADED
    }
    tilts = {name: np.abs(field[:2]).max() for name, field in fields.items()}
    return tuple(
        Correction(name, "shading", tuple(((1 - OWN_SHARE_OF_SHADING) * field).tolist()))
        for name, field in fields.items()
        if tilts["t2"] > CLEAR_SHADING and (name == "dwi" or tilts[name] > LEAST_SHADING)
    )


def find_corrections(source: Exams, target: Exams) -> tuple[Correction, ...]:
    """What makes the target's images like the source's, in the order in which it applies."""
    noise = list(_noise(source, target))
    useless = [each for each in noise if each.kind == "left out"]
    sequences = [name for name in source[0].values if Correction(name, "left out") not in useless]
    if not sequences:
        return ()
    found: list[Correction] = []
    for test in _shading, _inversions, _adc_level, _inverted_high_b:
        more = list(test(source, target, sequences))
        target = [exam.corrected(more) for exam in target]
        found += more
    if {"adc", "dwi"} <= set(sequences):
        _require_not_swapped(target, found)
        if _NEGATED_DWI not in found:  # That has no logarithm.
            found += _higher_b(source, target)
    return (*useless, *found, *(each for each in noise if each not in useless))


def _noise(source: Exams, target: Exams) -> Iterator[Correction]:
    for name in source[0].values:
        usual, found, beyond_chance = _compared(source, target, lambda e, n=name: e.coherence[n])
        if beyond_chance and usual > 0 and (signal := found / usual) < NOISY_COHERENCE:
            if signal < USELESS_COHERENCE:
                yield Correction(name, "left out")
            elif name in ("adc", "dwi"):  # The learner copes with noise, but the prior cannot.
                yield Correction(name, "noise", (SMOOTHING_MM * float(np.sqrt(1 / signal - 1)),))


def _shading(source: Exams, target: Exams, sequences: list[str]) -> Iterator[Correction]:
    """A coil that shades the T2 shades the others too."""
    # In one or two patients, a large cancer can tilt a high-b image as much.
    coil_changed, has_several = False, len(target) > 2
    # A source of mixed coils varies so much that nothing is beyond chance.
    is_mixed = np.ptp([_signal_model("t2", exam)[0] for exam in source]) > CLEAR_SHADING
    for name in (name for name in sequences if name not in _NEVER_SHADED):
        usual, found, beyond_chance = _compared(source, target, partial(_signal_model, name))
        is_clear = (np.abs(found) > CLEAR_SHADING) & (name == "t2" and has_several and is_mixed)
        is_sure = beyond_chance | coil_changed | is_clear
        is_tilted = ((np.abs(found) - np.abs(usual) > LEAST_SHADING) & is_sure)[:2].any()
        follows_t2 = coil_changed and name == "dwi" and has_several and found[0] > LEAST_SHADING
        if follows_t2 or (is_tilted and (name == "t2" or coil_changed or has_several)):
            coil_changed |= name == "t2"
            field = (1 - OWN_SHARE_OF_SHADING) * found - usual
            yield Correction(name, "shading", tuple(field[:4].tolist()))


def _inversions(source: Exams, target: Exams, sequences: list[str]) -> Iterator[Correction]:
    """The one or two sequences whose inversion makes the joint distributions cheapest to match."""
    # How a high-b image goes with the T2 depends on its b-value, so it has a test of its own.
    sequences = [name for name in sequences if name != "dwi"]
    if not sequences:
        return
    wanted = _joint_sample(source, sequences)

    def log_cost(corrections: Sequence[Correction]) -> float:
        found = _joint_sample([exam.corrected(corrections) for exam in target], sequences)
        rows, columns = match_standardised(wanted, found)
        return float(np.log(np.mean((wanted[rows] - found[columns]) ** 2) + np.finfo(float).eps))

    flips = [Correction(name, "linear", (-1.0, 0.0)) for name in sequences if name != "dce"]
    least = LEAST_SAVING + SAVING_BY_CHANCE / min(len(source), len(target))
    hypotheses = [each for count in range(3) for each in combinations(flips, count)]
    for flip in min(hypotheses, key=lambda each: log_cost(each) + least * len(each)):
        yield _adc_curve(source, target) if flip.sequence == "adc" else flip


def _adc_curve(source: Exams, target: Exams) -> Correction:
    """The falling line, or logarithm, that best takes the target's quantiles to the source's.

    Matching quantiles is optimal transport in one dimension.
    """
    shares, fits = _ADC_QUANTILES, []
    wanted = np.median([np.quantile(exam.values["adc"], shares) for exam in source], axis=0)
    found = np.median([np.quantile(exam.values["adc"], 1 - shares) for exam in target], axis=0)
    for kind, values in ("linear", found), ("logarithm", logarithm(found)):
        design = np.column_stack([values, np.ones(len(values))])
        line = np.linalg.lstsq(design, wanted, rcond=None)[0]
        fits.append((np.sum((design @ line - wanted) ** 2), kind, tuple(line.tolist())))
    return Correction("adc", *min(fits)[1:])


def _adc_level(source: Exams, target: Exams, sequences: list[str]) -> Iterator[Correction]:
    if "adc" in sequences:
        usual, found, beyond_chance = _compared(
            source, target, lambda exam: logarithm(np.quantile(exam.values["adc"], 0.75))
        )
        if beyond_chance and abs(found - usual) > LEAST_LOG_ADC_RATIO:
            yield Correction("adc", "linear", (float(np.exp(usual - found)), 0.0))


def _inverted_high_b(source: Exams, target: Exams, sequences: list[str]) -> Iterator[Correction]:
    """No patient turns this sign, so it needs no test against chance."""
    if "dwi" not in sequences:
        return
    usual, found, _ = _compared(source, target, partial(_polarity, "adc" in sequences))
    if usual * found < 0 and min(abs(usual), abs(found)) > LEAST_POLARITY:
        if not any(exam.dwi_brightness for exam in target):
            raise InputError(
                "the target's high-b images rise with ADC, so they are inverted or of a low "
                "b-value; with the gland's surroundings blanked out, either may be",
                "Give them unmasked, or leave dwi out of `sequences` in the settings.",
            )
        yield _NEGATED_DWI


def _require_not_swapped(target: Exams, made: Sequence[Correction]) -> None:
    """A high-b image passes for an inverted ADC, but it is the true ADC that follows the T2."""

    def dwi_lead(exam: Intensities) -> float:
        images = [exam.values[name] for name in ("t2", "adc", "dwi")]
        _, of_adc, of_dwi = np.abs(np.corrcoef(images)[0])
        return float(of_dwi - of_adc)

    turned_adc = any(each.sequence == "adc" and each.inverts for each in made)
    if turned_adc and np.median([dwi_lead(exam) for exam in target]) > 0:
        raise InputError(
            "the adc and dwi columns seem to be swapped on one of the scanners",
            "Name the ADC map under adc, and the image of a high b-value under dwi.",
        )


def _higher_b(source: Exams, target: Exams) -> Iterator[Correction]:
    """Log signal falls with ADC at the rate b. A higher b can be undone, but not a lower."""
    usual, found, beyond_chance = _compared(source, target, partial(_signal_model, "dwi"))
    if beyond_chance[4] and usual[4] < 0 and usual[4] - found[4] > LEAST_B_VALUE * 1e-6:
        yield Correction("dwi", "b-value", (float(usual[4] - found[4]),))


def _polarity(with_adc: bool, exam: Intensities) -> float:
    return polarity(exam.dwi_brightness, _dwi_against_adc(exam) if with_adc else 0.0)


def _dwi_against_adc(exam: Intensities) -> float:
    """Their partial correlation, apart from the T2's shine-through and any shading."""
    pair = np.column_stack([exam.values["adc"], exam.values["dwi"]])
    others = np.column_stack([exam.values["t2"], *exam.shading_terms, np.ones(len(pair))])
    adc, dwi = (pair - others @ np.linalg.lstsq(others, pair, rcond=None)[0]).T
    return float(adc @ dwi / (np.sqrt((adc @ adc) * (dwi @ dwi)) or 1))


def _signal_model(sequence: str, exam: Intensities) -> np.ndarray:
    return log_signal_model(exam.values, exam.shading_terms, sequence)


def _joint_sample(exams: Exams, sequences: list[str]) -> np.ndarray:
    """Values and positions, standardised within each exam."""
    rows, each = [], -(-TRANSPORTED_VOXELS // len(exams))
    for exam in exams:
        table = np.column_stack([*(exam.values[name] for name in sequences), exam.positions])
        rows.append(quartile_scaling(table).apply(table[:each]).clip(-LIMIT_IN_SD, LIMIT_IN_SD))
    return np.concatenate(rows)[:TRANSPORTED_VOXELS]


def _compared(
    source: Exams, target: Exams, measure: Callable[..., np.ndarray | float]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each side's median, and whether they differ by more than their patients' luck."""
    sides = [np.array([measure(exam) for exam in exams]) for exams in (source, target)]
    usual, found = (np.median(side, axis=0) for side in sides)
    squares = sum(((side - side.mean(axis=0)) ** 2).sum(axis=0) for side in sides)
    variance = squares / max(len(source) + len(target) - 2, 1)
    se = _MEDIAN_SE * np.sqrt(variance * (1 / len(source) + 1 / len(target)))
    return (
        usual,
        found,
        np.abs(found - usual) > (CHANCE_SES + ONE_PATIENT_SES / min(map(len, sides)) ** 2) * se,
    )
