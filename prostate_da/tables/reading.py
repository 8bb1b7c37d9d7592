"""Reading a table of features from CSV, Parquet, NPZ or MAT. No format runs code from the file."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from prostate_da.errors import InputError, located
from prostate_da.tables.columns import is_feature, with_clean_names
from prostate_da.tables.text import read_csv

MAX_TABLE_BYTES = 16 * 2**30
_NAME_KEYS = ("names", "columns", "feature_names")


def read_table(path: str | Path) -> pd.DataFrame:
    """The table in `path`, one row a sample, under unique text column names."""
    path = Path(path)
    with located(file=path):
        if not path.is_file():
            raise InputError("There is no such file", "Check the path.")
        reader = _READERS.get(path.suffix.lower())
        if reader is None:
            raise InputError(
                f"The name ends in {path.suffix!r}; expected one of {', '.join(_READERS)}",
                "Save the table in one of those formats.",
            )
        _check_size(path.stat().st_size)
        try:
            table = reader(path)
        except InputError:
            raise
        except _READ_ERRORS as error:
            raise InputError(
                f"The file cannot be read as {path.suffix[1:].upper()} ({str(error)[:300]})",
                "Save it again, as UTF-8 if it is text, and with no Python objects in it.",
            ) from error
        if table.empty:
            raise InputError("The table has no rows", "Give a table with one row a sample.")
        return with_clean_names(table)


def _check_size(size_bytes: int) -> None:
    if size_bytes > MAX_TABLE_BYTES:
        raise InputError(
            f"The table takes {size_bytes / 2**30:,.0f} GiB; "
            f"the limit is {MAX_TABLE_BYTES // 2**30} GiB",
            "Save a random sample of its rows.",
        )


def _read_parquet(path: Path) -> pd.DataFrame:
    with pyarrow.parquet.ParquetFile(path) as file:
        _check_size(4 * file.metadata.num_rows * file.metadata.num_columns)
        table = file.read().to_pandas()
    keys = [key for key in table.index.names if isinstance(key, str) and not is_feature(key)]
    return table.reset_index([key for key in keys if key not in table]).reset_index(drop=True)


def _read_npz(path: Path) -> pd.DataFrame:
    with zipfile.ZipFile(path) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()))
    with np.load(path, allow_pickle=False) as arrays:
        return _table_of_arrays({name: np.asarray(array) for name, array in arrays.items()})


def _read_mat(path: Path) -> pd.DataFrame:
    from scipy.io import matlab
    from scipy.sparse import issparse

    try:
        _check_size(sum(4 * int(np.prod(shape)) for _, shape, _ in matlab.whosmat(path)))
        variables = matlab.loadmat(path, spmatrix=False)
    except NotImplementedError as error:
        raise InputError(
            "This is a MATLAB 7.3 file; expected version 7 or older",
            "In MATLAB, save it again with the option -v7.",
        ) from error
    except (matlab.MatReadError, TypeError, IndexError) as error:
        raise ValueError(error) from error
    arrays = {
        name: value.toarray() if issparse(value) else value
        for name, value in variables.items()
        if not name.startswith("__")
    }
    for name in arrays.keys() & _NAME_KEYS:
        arrays[name] = np.array(["".join(np.ravel(cell).astype(str)) for cell in arrays[name].flat])
    return _table_of_arrays(arrays)


def _table_of_arrays(arrays: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """At most one matrix, with optional names, and vectors that are one column each."""
    names = next((arrays[key] for key in _NAME_KEYS if key in arrays), None)
    arrays = {key: array for key, array in arrays.items() if key not in _NAME_KEYS}
    vectors = {key: array.ravel() for key, array in arrays.items() if array.squeeze().ndim == 1}
    matrices = [array for array in arrays.values() if array.squeeze().ndim > 1]
    lengths = {len(array) for array in [*matrices, *vectors.values()]}
    if len(lengths) != 1 or len(matrices) > 1 or any(matrix.ndim > 2 for matrix in matrices):
        found = ", ".join(f"{key} {array.shape}" for key, array in islice(arrays.items(), 10))
        raise InputError(
            f"The file holds {found or 'no arrays'}; expected at most one rows x features matrix, "
            "and vectors with one value a row",
            "Save only the table, with one row a sample.",
        )
    columns = pd.DataFrame(vectors)
    if not matrices:
        return columns
    return pd.concat([_named_matrix(matrices[0], names), columns], axis="columns")


def _named_matrix(matrix: np.ndarray, names: np.ndarray | None) -> pd.DataFrame:
    width = matrix.shape[1]
    if names is None:
        return pd.DataFrame(matrix, columns=[f"x{at}" for at in range(width)])
    if names.size != width:
        raise InputError(f"There are {names.size} names for {width} columns", "Name each column.")
    return pd.DataFrame(matrix, columns=names.ravel().astype(str))


_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".txt": read_csv,
    ".parquet": _read_parquet,
    ".npz": _read_npz,
    ".mat": _read_mat,
}
_READ_ERRORS = (
    OSError,
    ValueError,
    EOFError,
    MemoryError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)
