"""Rigid alignment of diffusion and DCE to the T2, for patients who moved between sequences."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from prostate_da.errors import Finding

MAX_MOVE_MM = 15.0
_SURROUNDINGS_MM = 8.0
_COARSE_MM = (3.0, 1.5)


def aligned_to_t2(
    images: dict[str, np.ndarray],
    dce: np.ndarray | None,
    mask: np.ndarray,
    spacing_mm: np.ndarray,
    findings: list[Finding],
) -> tuple[dict[str, np.ndarray], np.ndarray | None]:
    """ADC and DWI come from one acquisition, so they move together."""
    registration = _Registration(images["t2"], mask, spacing_mm, findings)
    diffusion = [name for name in ("adc", "dwi") if name in images]
    if diffusion and (move := registration.find(images[diffusion[0]], "diffusion")):
        images = images | {name: registration.moved(images[name], move) for name in diffusion}
    if dce is not None and (move := registration.find(dce.mean(axis=3), "DCE")):
        dce = np.stack(
            [registration.moved(frame, move) for frame in np.moveaxis(dce, 3, 0)], axis=3
        )
    return images, dce


class _Registration:
    def __init__(
        self, t2: np.ndarray, mask: np.ndarray, spacing_mm: np.ndarray, findings: list[Finding]
    ):
        self._spacing_mm = np.round(spacing_mm[::-1], 4)
        self._findings = findings
        self._t2 = self._image(t2)
        reach = 2 * np.rint(_SURROUNDINGS_MM / spacing_mm).astype(int) + 1
        self._region = self._image(ndimage.maximum_filter(mask.view(np.uint8), reach))
        self._gland_mm = np.argwhere(mask)[:, ::-1] * self._spacing_mm

    def find(self, image: np.ndarray, name: str) -> sitk.Transform | None:
        """The move with the most mutual information around the gland, if it is plausible."""
        move = sitk.Euler3DTransform(self._gland_mm.mean(axis=0).tolist())
        method = sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # Threads would make the result vary from run to run.
        method.SetMetricAsMattesMutualInformation(24)
        method.SetMetricFixedMask(self._region)
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(1.0, 0.05, 40, gradientMagnitudeTolerance=0)
        method.SetOptimizerScalesFromPhysicalShift()
        method.SetInitialTransform(move)
        try:
            for coarse_mm in _COARSE_MM:
                shrink = np.maximum(np.rint(coarse_mm / self._spacing_mm), 1).astype(int).tolist()
                pair = self._t2, self._image(image)
                method.Execute(*(sitk.BinShrink(each, shrink) for each in pair))
        except RuntimeError:
            self._left_in_place(f"the {name} could not be aligned to the T2")
            return None
        probes_mm = self._gland_mm[:: len(self._gland_mm) // 100 + 1]
        moved_mm = np.array([move.TransformPoint(point) for point in probes_mm.tolist()])
        furthest_mm = np.linalg.norm(moved_mm - probes_mm, axis=1).max()
        if furthest_mm > MAX_MOVE_MM:
            self._left_in_place(f"aligning would move the {name} by {furthest_mm:.0f} mm")
            return None
        self._findings.append(
            Finding("note", f"the {name} was moved by up to {furthest_mm:.1f} mm")
        )
        return move

    def moved(self, image: np.ndarray, move: sitk.Transform) -> np.ndarray:
        resampled = sitk.Resample(self._image(image), move, useNearestNeighborExtrapolator=True)
        return sitk.GetArrayFromImage(resampled)

    def _left_in_place(self, reason: str) -> None:
        self._findings.append(Finding("warning", f"{reason}, so it is left where it was"))

    def _image(self, array: np.ndarray) -> sitk.Image:
        image = sitk.GetImageFromArray(np.ascontiguousarray(array))
        image.SetSpacing(self._spacing_mm.tolist())
        return image
