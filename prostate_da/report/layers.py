"""Slices as one picture, stacked top to bottom, with its place in the exam's plane."""

from base64 import b64encode
from dataclasses import dataclass, field
from io import BytesIO

import numpy as np
from PIL import Image

from prostate_da.evaluation.metrics import Json


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"


@dataclass(frozen=True, eq=False)
class Layer:
    """`levels` is uint8 with all of the exam's slices. `facts` go to the viewer as they are.

    Both pairs are (down, across). `corner_mm` is the centre of the first pixel, measured from
    that of the exam grid's first voxel.
    """

    levels: np.ndarray
    corner_mm: np.ndarray
    spacing_mm: np.ndarray
    facts: Json = field(default_factory=dict)

    def as_image(self, slices: list[int], finest_mm: float, quality: int) -> Json:
        return self._encoded(slices, finest_mm, Image.Resampling.BOX, "jpeg", quality=quality)

    def as_labels(self, slices: list[int], finest_mm: float) -> Json:
        """No level is changed or blended."""
        return self._encoded(slices, finest_mm, Image.Resampling.NEAREST, "png", compress_level=3)

    def _encoded(
        self, slices: list[int], finest_mm: float, resampling: int, kind: str, **options: int
    ) -> Json:
        shape = np.array(self.levels.shape[1:])
        size_mm = shape * self.spacing_mm
        rows, columns = np.clip(np.rint(size_mm / finest_mm), 1, shape).astype(int).tolist()
        stack = Image.fromarray(self.levels[slices].reshape(-1, shape[1]))
        stream = BytesIO()
        stack.resize((columns, rows * len(slices)), resampling).save(stream, kind, **options)
        edge_mm = self.corner_mm - self.spacing_mm / 2
        top, left, height, width = np.round([*edge_mm, *size_mm], 3).tolist()
        return self.facts | {
            "url": data_url(f"image/{kind}", stream.getvalue()),
            "rows": rows,
            "columns": columns,
            "box": {"top": top, "left": left, "height": height, "width": width},
        }
