"""gzip and zlib streams, decompressed only as far as an image's header declares."""

from isal import isal_zlib  # As zlib, and over twice as fast.

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.guards import COPY_AGAIN

_ZLIB_OR_GZIP = isal_zlib.MAX_WBITS | 32
# Damage can lengthen a stream, and the checksum that shows it comes last.
SLACK_BYTES = 2**20


def is_gzip(content: bytes) -> bool:
    return content.startswith(b"\x1f\x8b")


def decompressed(packed: bytes, declared_bytes: int, findings: list[Finding]) -> bytes:
    """What the stream holds, up to a little past `declared_bytes`, with its checksum tested."""
    parts, room = [], declared_bytes + SLACK_BYTES
    while packed and room > SLACK_BYTES:  # Tools such as bgzip write many streams, end to end.
        stream = isal_zlib.decompressobj(_ZLIB_OR_GZIP)
        parts.append(stream.decompress(packed, room))
        packed, room = stream.unused_data, room - len(parts[-1])
        if room and not stream.eof:
            raise InputError("the file is truncated or damaged: its data end early", COPY_AGAIN)
    if not room:
        message = (
            f"it holds far more than the {declared_bytes:,} bytes that its header declares; the "
            "rest is not read, so its checksum is not tested"
        )
        findings.append(Finding("warning", message, "Check the image, and save it again."))
    return b"".join(parts)
