"""pydicom inflates a deflated file whole, so its size is first checked against its header."""

import io
import math
import zlib
from typing import BinaryIO

from pydicom import Dataset
from pydicom.filereader import read_dataset, read_preamble
from pydicom.uid import DeflatedExplicitVRLittleEndian

from prostate_da.errors import InputError
from prostate_da.imaging.compression import SLACK_BYTES
from prostate_da.imaging.guards import COPY_AGAIN, check_size

MOST_HEADER_BYTES = 2**26  # An RTSTRUCT is all header, and takes a few MiB.
_BYTES_TO_TRANSFER_SYNTAX = 512
_PIXEL_GROUP = 0x7FE0
_MOST_BITS = 64


def check_inflated_size(stream: BinaryIO) -> None:
    """Leaves `stream` at its start."""
    start = stream.read(_BYTES_TO_TRANSFER_SYNTAX)
    stream.seek(0)
    if DeflatedExplicitVRLittleEndian.encode() not in start:  # Spares other files a second parse.
        return
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    packed = stream.read()
    stream.seek(0)
    if meta.get("TransferSyntaxUID") != DeflatedExplicitVRLittleEndian:
        return
    content = io.BytesIO(_inflated(packed, MOST_HEADER_BYTES))
    header = read_dataset(
        content, False, True, stop_when=lambda tag, *_: tag == 0 or tag.group == _PIXEL_GROUP
    )
    declared = content.tell() + _pixel_bytes(header)
    if len(_inflated(packed, declared + SLACK_BYTES)) == declared + SLACK_BYTES:
        raise InputError(
            f"it inflates to far more than the {declared:,} bytes that its header declares",
            COPY_AGAIN,
        )


def _inflated(packed: bytes, most_bytes: int) -> bytes:
    return zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, most_bytes)


def _pixel_bytes(header: Dataset) -> int:
    if "Rows" not in header:
        return 0
    counts = (int(header.get(keyword) or 1) for keyword in ("NumberOfFrames", "SamplesPerPixel"))
    shape = header.Columns, header.Rows, *counts
    check_size(shape)
    return math.prod(shape) * min(header.get("BitsAllocated") or _MOST_BITS, _MOST_BITS) // 8
