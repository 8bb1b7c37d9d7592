"""What every reader refuses: images that are too large, and damaged files."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from prostate_da.errors import InputError, located

MAX_VALUES = 1_000_000_000
COPY_AGAIN = "Copy or export the file again."


def check_size(shape: Sequence[int]) -> None:
    """Refuse a header's shape before any memory is taken for it."""
    if min(shape) < 1 or math.prod(map(int, shape)) > MAX_VALUES:
        raise InputError(
            f"the header claims {' × '.join(map(str, shape))} values; expected between 1 and "
            f"{MAX_VALUES:,} in all",
            "If the file is sound, crop it to the pelvis; if not, export it again.",
        )


def check_complete(found_bytes: int, expected_bytes: int) -> None:
    if found_bytes < expected_bytes:
        raise InputError(
            f"the file is truncated: it holds {max(found_bytes, 0):,} bytes of image where its "
            f"header promises {expected_bytes:,}",
            COPY_AGAIN,
        )


@contextmanager
def reading(file: object, format_name: str) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into an InputError that names the file.

    The library's own words are left out, since they can quote a header, and so a patient's name.
    """
    with located(file=file):
        try:
            yield
        except InputError, MemoryError:
            raise
        except PermissionError as error:
            raise InputError("permission to read it is denied", "Make it readable.") from error
        except Exception as error:
            if "Failed to allocate memory" in str(error):  # ITK's words.
                raise MemoryError from error
            raise InputError(
                f"it cannot be read as {format_name}: it is truncated, damaged or of another "
                f"format ({type(error).__name__})",
                COPY_AGAIN,
            ) from error
