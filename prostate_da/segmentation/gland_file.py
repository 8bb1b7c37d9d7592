"""One exam's gland as a NIfTI file, from which it is then read like any other mask."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from prostate_da.errors import located
from prostate_da.exams.loading import read_reference, source_of
from prostate_da.exams.margin import AUTOMATIC_MASK
from prostate_da.exams.masks import check_gland
from prostate_da.files import cache_folder
from prostate_da.imaging.geometry import with_axes_reversed
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.resample import resample
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from prostate_da.manifest.records import ExamRecord
from prostate_da.segmentation.network import Network, shared_network
from prostate_da.segmentation.search import find_gland


def write_gland(path: Path, record: ExamRecord, network: Network) -> None:
    """On the T2's grid as it is stored. Warnings are left to whoever reads the exam next."""
    source = source_of(record, "t2")
    with located(case=record.case, file=source):
        t2 = read_reference(source, [])
        gland = find_gland(t2, network)
        check_gland(gland.data, gland.grid, [])
    # Laid out as a file is, first axis fastest, so that writing it is a plain copy.
    mask = resample(gland, with_axes_reversed(t2.grid), nearest=True).swapaxes(0, 2)
    write_nifti(path, Volume(mask, t2.grid), AUTOMATIC_MASK)


@contextmanager
def with_mask(record: ExamRecord) -> Iterator[ExamRecord]:
    """The exam with its own mask or, for as long as the block lasts, with an automatic one."""
    if record.mask is not None:
        yield record
        return
    with TemporaryDirectory() as folder:
        path = Path(folder, "gland.nii.gz")
        write_gland(path, record, shared_network(cache_folder(None)))
        yield with_gland(record, path)


def with_gland(record: ExamRecord, path: Path) -> ExamRecord:
    return replace(record, mask=Source(path), segmented=True)
