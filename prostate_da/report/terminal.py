"""A labelled report's result, as lines for a terminal."""

from collections.abc import Iterator

from prostate_da.errors import listed
from prostate_da.evaluation.intervals import Json

_DETECTION_NAMES = {"average_precision": "lesion AP", "patient_auroc": "patient AUROC"}


def headline(metrics: Json) -> list[str]:
    return [*_voxel_lines(metrics), *_lesion_lines(metrics)]


def source_line(held_out: Json) -> str:
    if held_out["reason"]:
        return f"The source's own AUC was not measured, as {held_out['reason']}."
    auc = told(held_out["auc_per_patient"], reason=False)
    return f"The source's own AUC per patient, on {held_out['patients']:,} held out: {auc}."


def told(estimate: Json, spec: str = ".3f", *, reason: bool = True) -> str:
    """The value with its interval and p-value, or else with why it has none."""
    value = "undefined" if estimate["value"] is None else format(estimate["value"], spec)
    if not estimate["interval"]:
        return f"{value} ({estimate['reason']})" if reason else value
    ends = " to ".join(format(end, spec) for end in estimate["interval"])
    return f"{value} ({ends}{f', {p_text(estimate)}' if 'p_value' in estimate else ''})"


def p_text(estimate: Json) -> str:
    return "p < 0.001" if estimate["p_value"] < 0.001 else f"p = {estimate['p_value']:.2g}"


def _voxel_lines(metrics: Json) -> Iterator[str]:
    result, *others = metrics["methods"]
    patients, voxels = metrics["labelled"]["patients"], metrics["labelled"]["voxels"]
    yield (
        f"Voxel AUC on {patients:,} patient{'s' * (patients != 1)} and {voxels:,} voxels "
        f"({'simulated' if metrics['target_simulated'] else 'real'} data), with 95% intervals"
    )
    yield f"  pooled       {told(result['auc_pooled'])}"
    yield f"  per patient  {told(result['auc_per_patient'])}"
    for other in others:
        yield f"  pooled gain over {other['name']}: {told(other['gain_pooled'], '+.3f')}"


def _lesion_lines(metrics: Json) -> Iterator[str]:
    lesions, benign = metrics["lesions"], metrics["benign"]
    if not benign:
        return
    yield f"Lesions, by candidates that reach the threshold {metrics['threshold']:.3g}"
    if not lesions["reason"]:
        outside = f"; {lesions['outside_mask']} outside the mask" * bool(lesions["outside_mask"])
        yield (
            f"  found            {lesions['lesions_found_at_threshold']} of {lesions['lesions']} "
            f"({lesions['lesions_found']} at any score{outside})"
        )
    yield from _benign_lines(benign)
    if lesions["reason"]:
        return
    result, *others = metrics["methods"]
    for key, name in _DETECTION_NAMES.items():
        yield f"  {name:<16} {told(result['detection'][key])}"
        # A run's baselines are left to its report.
        for other in () if metrics["source"] else others:
            if (
                other["gain_detection"]
                and (gain := other["gain_detection"][key])["value"] is not None
            ):
                yield f"    gain over {other['name']}: {told(gain, '+.3f')}"


def _benign_lines(benign: Json) -> Iterator[str]:
    if not benign["exams"]:
        yield "  false positives  not measured in benign exams, as there is none"
        return
    yield (
        f"  false positives  {benign['false_positives_per_exam']:.2f} for each benign exam, "
        f"in {benign['flagged']} of {benign['exams']}"
    )
    if flagged := [row for row in benign["cases"] if row["false_positives"]]:
        yield "    " + listed(f"{row['case']} has {row['false_positives']}" for row in flagged)
    if outranking := [row["case"] for row in benign["cases"] if row["cancer_exams_outranked"]]:
        yield f"    benign, yet scored above an exam with cancer: {listed(outranking)}"
