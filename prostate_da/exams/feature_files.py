"""Per-voxel features in files: a table with voxel indices, a 4D NIfTI, or a folder of named maps.

`i`, `j` and `k` index the T2 as it is stored, from 0: for DICOM they are column, row and slice.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from prostate_da.errors import Finding, InputError, listed, located
from prostate_da.exams.exam import Anatomy, ExamFeatures
from prostate_da.exams.loading import load_anatomy, load_on_grid
from prostate_da.exams.map_names import IMAGE_SUFFIXES, named_maps
from prostate_da.files import atomic_path, safe_name, spreadsheet_text
from prostate_da.imaging.geometry import cropped_grid, nonzero_box
from prostate_da.imaging.guards import reading
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.sidecars import sidecar_path
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.reading import name_key
from prostate_da.manifest.records import ExamRecord
from prostate_da.tables import is_feature, read_table
from prostate_da.tables.columns import POSITIONS

INDICES = ["i", "j", "k"]
Columns = dict[str, np.ndarray]


def voxel_indices(anatomy: Anatomy) -> np.ndarray:
    """The stored T2's (i, j, k) of each mask voxel."""
    to_t2 = np.linalg.solve(anatomy.t2_grid.affine, anatomy.grid.affine)
    return np.rint(np.argwhere(anatomy.mask) @ to_t2[:3, :3].T + to_t2[:3, 3]).astype(np.int32)


def write_feature_table(path: Path, features: ExamFeatures) -> None:
    """Parquet or CSV, by the suffix."""
    indices = voxel_indices(features.anatomy)
    table = pd.DataFrame(features.table, columns=list(features.names))
    place = pd.DataFrame(indices, columns=INDICES)
    place[POSITIONS] = features.anatomy.t2_grid.positions_mm(indices).round(3)
    arrow = pa.Table.from_pandas(pd.concat([place, table], axis="columns"), preserve_index=False)
    with atomic_path(path) as partial:
        if path.suffix == ".csv":
            pyarrow.csv.write_csv(arrow, partial)
        else:
            pyarrow.parquet.write_table(arrow, partial, use_dictionary=False)


def write_named_maps(folder: Path, features: ExamFeatures) -> None:
    """A map for each feature, on the T2's voxels around the gland, NaN outside the mask."""
    anatomy = features.anatomy
    box = nonzero_box(anatomy.mask)
    grid, mask = cropped_grid(anatomy.grid, box), anatomy.mask[box]
    values = np.full(mask.shape, np.nan, dtype=np.float32)
    column_first = Grid(grid.shape[::-1], grid.affine[:, [2, 1, 0, 3]])
    for name, column in zip(features.names, features.table.T, strict=True):
        values[mask] = column
        write_nifti(folder / f"{safe_name(name)}.nii.gz", Volume(values.T, column_first))


def read_feature_file(
    record: ExamRecord, wanted: Sequence[str], findings: list[Finding]
) -> tuple[Anatomy, tuple[str, ...], np.ndarray]:
    """The `wanted` features, or all by name. Mask voxels without finite values leave the mask."""
    source = record.features
    assert source is not None
    anatomy = load_anatomy(record, findings)
    with located(case=record.case, file=source):
        if source.path.is_dir():
            maps = named_maps(source.path).items()
            columns = {name: _image_rows(Source(path), anatomy)[:, 0] for name, path in maps}
        elif source.path.suffix.lower() in IMAGE_SUFFIXES:
            rows = _image_rows(source, anatomy)
            columns = dict(zip(_volume_names(source, rows.shape[1]), rows.T, strict=True))
        else:
            columns = _table_columns(source.path, record.case, anatomy)
        names = tuple(wanted or sorted(columns))
        if not names or set(names) - set(columns):
            missing = listed(name for name in names if name not in columns) or "any feature"
            raise InputError(
                f"it lacks {missing}", "Give the features that were trained on, or train again."
            )
        # Of all features, so that `predict`, which wants only the model's, maps a run's voxels.
        holes = _holes(np.column_stack(list(columns.values())))
        finite = ~holes.any(axis=1)
        if not finite.all():
            findings.append(_gap(holes, list(columns)).located(case=record.case, file=source))
    table = np.column_stack([columns[name][finite] for name in names])
    mask = anatomy.mask.copy()
    mask[anatomy.mask] = finite
    return replace(anatomy, mask=mask), names, table


def _holes(table: np.ndarray) -> np.ndarray:
    """Values that are not finite, and the zeros that a tool writes outside its own mask.

    Those fill whole rows, in features that are 0 nowhere else. One feature alone cannot show that.
    """
    is_blank = ~table.any(axis=1)
    is_masked = is_blank.any() and np.count_nonzero(table[~is_blank].all(axis=0)) > 1
    return np.asarray(~np.isfinite(table) | (is_blank & is_masked)[:, None])


def _gap(holes: np.ndarray, names: Sequence[str]) -> Finding:
    share = holes.any(axis=1).mean()
    worst = names[int(holes.sum(axis=0).argmax())]
    told = f"{share:.1%} of the mask's voxels have no finite value of {worst} or another feature"
    told += ", or only zeros"
    if share > 0.5:
        raise InputError(f"{told}; expected under half", "Compute the features in this mask.")
    return Finding("warning", f"{told}; they are left out")


def _image_rows(source: Source, anatomy: Anatomy) -> np.ndarray:
    # Gaps are told once for all features, so the reader's own findings are dropped.
    values, covered = load_on_grid(source, anatomy, [], nearest=True)
    rows = values[anatomy.mask].reshape(np.count_nonzero(anatomy.mask), -1)
    rows[~covered[anatomy.mask]] = np.nan
    return rows


def _volume_names(source: Source, count: int) -> list[str]:
    path = sidecar_path(source, ".json")
    if not path.is_file():
        return [f"feature_{number:03}" for number in range(1, count + 1)]
    with reading(path, 'JSON such as {"FeatureNames": ["adc_mean", "t2_mean"]}'):
        names = [str(name) for name in json.loads(path.read_bytes())["FeatureNames"]]
        if not len(names) == len(set(names)) == count:
            raise InputError(
                f"it gives {len(set(names))} distinct names for {count} volumes", "Name each once."
            )
    return names


def _table_columns(path: Path, case: str, anatomy: Anatomy) -> Columns:
    table = read_table(path)
    table = table.rename(columns=lambda name: name.lower() if not is_feature(name) else name)
    if "case" in table:
        table = _rows_of_case(table, case)
    if missing := [name for name in INDICES if name not in table]:
        raise InputError(
            f"the table has no column {', '.join(missing)}",
            "Give each row's voxel as i, j and k: its index in the T2, from 0.",
        )
    names = [name for name in table if is_feature(name)]
    numbers = [*INDICES, *table.columns.intersection(POSITIONS), *names]
    if text := [name for name in numbers if table[name].dtype.kind not in "biuf"]:
        raise InputError(f"text in {listed(text)}; expected numbers", "Correct or remove them.")
    rows = _rows_of_mask(table, anatomy)
    values = np.vstack([table[names].to_numpy(np.float32), np.full((1, len(names)), np.nan, "f4")])
    return dict(zip(names, values[rows].T, strict=True))


def _rows_of_case(table: pd.DataFrame, case: str) -> pd.DataFrame:
    cases = table["case"].astype("string").fillna("")
    if not (named := [name for name in cases.unique() if name.strip()]):
        return table
    spellings = name_key(case), name_key(spreadsheet_text(case))
    if not (own := [name for name in named if name_key(name) in spellings]):
        raise InputError(
            f"its case column has only {listed(named)}",
            "Name this exam's own table. If it is that, correct or remove its case column.",
        )
    return table if named == own else table[cases.isin(own)]


def _rows_of_mask(table: pd.DataFrame, anatomy: Anatomy) -> np.ndarray:
    """The table's row for each mask voxel, or -1."""
    indices, grid = table[INDICES].to_numpy(float), anatomy.t2_grid
    remedy = "i, j and k count from 0, along the T2's axes as stored (DICOM: column, row, slice)."
    valid = ((indices >= 0) & (indices < grid.shape) & (indices % 1 == 0)).all(axis=1)
    if not valid.all():
        found = indices[~valid][0].tolist()
        raise InputError(f"voxel {found} is not in the T2, of shape {grid.shape}", remedy)
    if set(POSITIONS) <= set(table):
        apart_mm = np.abs(grid.positions_mm(indices) - table[POSITIONS].to_numpy(float))
        if apart_mm.max(initial=0) > grid.spacing_mm.min() / 2:
            message = (
                f"its LPS positions are up to {apart_mm.max():.1f} mm from those of its voxels"
            )
            raise InputError(message, remedy)
    voxels = pd.Index(np.ravel_multi_index(indices.astype(int).T, grid.shape))
    if voxels.has_duplicates:
        found = indices[voxels.duplicated()][0].tolist()
        raise InputError(f"voxel {found} has several rows", "Keep one row for each voxel.")

    def rows_at(wanted: np.ndarray) -> np.ndarray:
        return voxels.get_indexer(np.ravel_multi_index(wanted.T, grid.shape, mode="clip"))

    def unpaired(rows: np.ndarray) -> int:
        return len(rows) + len(voxels) - 2 * int(np.count_nonzero(rows >= 0))

    wanted = voxel_indices(anatomy)
    rows = rows_at(wanted)
    if (rows < 0).any():
        for slip, others, most_share in _slips(wanted, grid):
            if unpaired(rows_at(others)) < most_share * unpaired(rows):
                raise InputError(f"its voxels fit the mask better if {slip}", remedy)
    return rows


def _slips(indices: np.ndarray, grid: Grid) -> Iterator[tuple[str, np.ndarray, float]]:
    """Other ways to count voxels, each with the share of the unpaired ones that it may leave."""
    yield "counted from 1", indices + 1, 1
    # A gland is nearly symmetric, so another mask of it may fit these a little better by chance.
    clearly = 0.25
    yield "i and j are swapped", indices[:, [1, 0, 2]], clearly
    for name, is_flipped in zip(INDICES, np.eye(3, dtype=bool), strict=True):
        flipped = np.where(is_flipped, np.array(grid.shape) - 1 - indices, indices)
        yield f"{name} is counted from the other end", flipped, clearly
