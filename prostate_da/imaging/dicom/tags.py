"""Values out of DICOM headers, public and private.

Text and numbers are taken from the stored bytes. That is several times quicker than pydicom's
conversion, and works where an archive has changed a private element's type to UN or OB.
"""

import re
import struct

from pydicom import Dataset
from pydicom.datadict import keyword_dict

from prostate_da.errors import InputError

# (group, creator, element within the creator's block)
_SIEMENS_B_VALUE = (0x0019, "SIEMENS MR HEADER", 0x0C)
_GE_B_VALUE = (0x0043, "GEMS_PARM_01", 0x39)
_PHILIPS_B_VALUE = (0x2001, "PHILIPS IMAGING DD 001", 0x03)
_PHILIPS_SCALE_SLOPE = (0x2005, "PHILIPS MR IMAGING DD 001", 0x0E)
_PHILIPS_FRAME_SEQUENCE = (0x2005, "PHILIPS MR IMAGING DD 005", 0x0F)
_UIH_B_VALUE = (0x0065, "IMAGE PRIVATE HEADER", 0x0A)
_GE_COMPONENT = (0x0043, "GEMS_PARM_01", 0x2F)
_GE_COMPONENTS: dict[float | None, str] = {1: "PHASE", 2: "REAL", 3: "IMAGINARY"}
_GE_B_VALUE_OFFSET = 1e9
# `*ep_b800t` and RESOLVE's `*re_b800t` are images at b = 800; `*ep_b50_800` is of a range.
_B_IN_SIEMENS_SEQUENCE_NAME = re.compile(r"(?:ep|re)_b(\d+)(?![\d_])")
_TIME_OF_DAY = re.compile(r"(\d\d):?(\d\d):?(\d\d(?:\.\d+)?)")


def without_identity(typed: str, dataset: Dataset) -> str:
    """Text that someone typed, less the patient's name and birth date as the header has them."""
    name, born = str(dataset.get("PatientName") or ""), text(dataset, "PatientBirthDate")
    is_code = name == str(dataset.get("PatientID"))
    words = [] if is_code else re.findall(r"[^\W\d_]{2,}", name)
    patterns = [f"(?<![a-z]){word}(?![a-z])" for word in words]
    if date := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", born):
        year, month, day = date.groups()
        orders = (year, month, day), (day, month, year), (month, day, year)
        patterns += (r"\D?".join(order) for order in orders)
    return re.sub("|".join(patterns), "…", typed, flags=re.IGNORECASE) if patterns else typed


def text(dataset: Dataset, tag: str | int) -> str:
    """An ASCII element's text, with backslashes between values; empty if it is absent."""
    element = dataset.get_item(keyword_dict[tag] if isinstance(tag, str) else tag)
    value = None if element is None else element.value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip("\0 ")
    if value is None or isinstance(value, str | int | float):
        return "" if value is None else str(value)
    return "\\".join(map(str, value))


def numbers(dataset: Dataset, tag: str | int) -> tuple[float, ...]:
    """The values of a decimal-string or integer-string element."""
    stored = text(dataset, tag).replace(",", ".")  # Some converters write their locale's comma.
    try:
        return tuple(map(float, stored.split("\\"))) if stored.strip("\\ ") else ()
    except ValueError as error:
        raise InputError(
            f"its element {tag} holds text; expected numbers",
            "Export it again, and have the anonymiser keep this element.",
        ) from error


def number(dataset: Dataset, tag: str | int) -> float | None:
    """A number that only describes or orders images: None if it is absent or was overwritten."""
    try:
        return numbers(dataset, tag)[0]
    except IndexError, InputError:
        return None


def first_item(dataset: Dataset, keyword: str) -> Dataset | None:
    items = dataset.get(keyword) if keyword_dict[keyword] in dataset else None
    return items[0] if items else None


def time_of_day_s(stored: str) -> float | None:
    match = _TIME_OF_DAY.match(stored)
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else None


def b_value(dataset: Dataset) -> float | None:
    """The b-value in s/mm², from the public element or else from a vendor's own."""
    if (public := dataset.get("DiffusionBValue")) is not None:
        return float(public) % _GE_B_VALUE_OFFSET
    for private in (_SIEMENS_B_VALUE, _GE_B_VALUE):
        if (tag := _private_tag(dataset, *private)) and (value := number(dataset, tag)) is not None:
            return value % _GE_B_VALUE_OFFSET
    for private, layout in ((_PHILIPS_B_VALUE, "<f"), (_UIH_B_VALUE, "<d")):
        if (value := _private_binary(dataset, private, layout)) is not None:
            return value
    match = _B_IN_SIEMENS_SEQUENCE_NAME.search(text(dataset, "SequenceName"))
    return float(match[1]) if match else None


def philips_scale_slope(dataset: Dataset, own_groups: Dataset) -> float | None:
    """An enhanced file keeps one for each frame, in a private sequence among its groups."""
    tag = _private_tag(own_groups, *_PHILIPS_FRAME_SEQUENCE)
    items = own_groups[tag].value if tag and own_groups[tag].VR == "SQ" else []
    slopes = (_private_binary(one, _PHILIPS_SCALE_SLOPE, "<f") for one in (*items, dataset))
    return next(filter(None, slopes), None)


def complex_component(dataset: Dataset) -> str:
    """Such as `PHASE`, where an element other than ImageType says so."""
    ge_code = _private_binary(dataset, _GE_COMPONENT, "<h")
    return _GE_COMPONENTS.get(ge_code) or text(dataset, "ComplexImageComponent")


def _private_tag(dataset: Dataset, group: int, creator: str, element: int) -> int | None:
    for block in range(0x10, 0x18):
        tag = group << 16 | block << 8 | element
        # keys() is a plain view, which spares pydicom's conversion of each tag.
        if tag in dataset.keys() and text(dataset, group << 16 | block).upper() == creator:  # noqa: SIM118
            return tag
    return None


def _private_binary(dataset: Dataset, private: tuple[int, str, int], layout: str) -> float | None:
    tag = _private_tag(dataset, *private)
    value = dataset[tag].value if tag else None
    if isinstance(value, bytes):
        return struct.unpack(layout, value)[0] if len(value) == struct.calcsize(layout) else None
    return None if value is None else float(value)
