"""The `features` command, and features computed elsewhere."""

import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import uniform_filter

import prostate_da
from prostate_da import InputError
from prostate_da.exams.feature_files import read_feature_file
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from tests.workflow.cohorts import (
    FIRST,
    LAST,
    SMALL,
    SOURCE_CASES,
    TARGET_CASES,
    Cohort,
    same_maps,
    told,
    values,
    without_report,
)

NAMES = ["noise", "smooth_t2", "telling"]


def foreign_features(cohort, case):
    """A 4D array on the T2's grid, whose last volume is a noisy copy of the lesions."""
    t2 = cohort.image(case, "t2").astype(np.float32)
    has_lesions = cohort.path(case, "lesions").exists()
    cancer = cohort.image(case, "lesions") > 0 if has_lesions else 0
    noise = np.random.default_rng(list(case.encode())).normal(size=(2, *t2.shape))
    volumes = noise[0], uniform_filter(t2, 3), 3 * cancer + noise[1]
    return np.stack(volumes, axis=-1, dtype=np.float32)


def foreign_table(cohort, case):
    """Rows and columns in no useful order."""
    mask = cohort.image(case, "mask") > 0
    table = pd.DataFrame(foreign_features(cohort, case)[mask], columns=NAMES)
    table[["i", "j", "k"]] = np.argwhere(mask)
    return table.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=len(table))


def save_features(cohort, case, suffix, table=None):
    path = cohort.folder / case / f"features{suffix}"
    table = foreign_table(cohort, case) if table is None else table
    if suffix == ".nii":
        affine = nib.load(cohort.path(case, "t2")).affine
        nib.save(nib.Nifti1Image(foreign_features(cohort, case), affine), path)
        path.with_suffix(".json").write_text(json.dumps({"FeatureNames": NAMES}))
    elif suffix == ".npz":
        np.savez(path, **{name: table[name].to_numpy() for name in table})
    elif suffix == ".csv":
        table.to_csv(path, index=False)
    else:
        table.to_parquet(path, index=False)
    cohort.set_cells([case], features=f"{case}/{path.name}")


def with_features(cohort, suffix=".parquet"):
    for case in SOURCE_CASES + TARGET_CASES:
        save_features(cohort, case, suffix)
    return cohort


@pytest.fixture(scope="module")
def from_parquet(shared_cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    return with_features(shared_cohort.copy(folder / "cohort")).run(folder / "out", {"k": 2})


def test_features_from_elsewhere_land_on_their_voxels(from_parquet):
    assert "telling" in from_parquet.selected_features
    assert from_parquet.metrics["voxel_auc_pooled"] > 0.97


@pytest.mark.parametrize("suffix", [".nii", ".csv", ".npz"])
def test_every_form_of_feature_file_gives_the_same_maps(cohort, from_parquet, out, suffix):
    with_features(cohort, suffix).run_for_maps(out, {"k": 2})
    assert same_maps(out, from_parquet.out)


def test_voxels_without_features_are_left_out_by_run_predict_and_evaluate(cohort, tmp_path):
    table = foreign_table(cohort, FIRST).iloc[200:].copy()
    for place, name in enumerate(NAMES):  # So also in the feature that is not selected.
        table.loc[table.index[30 * place : 30 * place + 30], name] = np.nan
    save_features(with_features(cohort), FIRST, ".parquet", table)
    result = cohort.run(tmp_path / "run", {"k": 2})
    assert len(result.selected_features) < len(NAMES)
    assert np.count_nonzero(values(result.maps[FIRST])) == len(table) - 90
    assert "they are left out" in told(result)

    prostate_da.predict(result.out / "model.pda", cohort.manifest, tmp_path / "new", scanner="3T")
    assert same_maps(tmp_path / "new", result.out)
    again = prostate_da.evaluate(result.out, cohort.manifest, tmp_path / "evaluation").metrics
    for name in "voxel_auc_pooled", "voxel_auc_per_patient", "labelled":
        assert again[name] == result.metrics[name]


def read_back(cohort):
    record = next(each for each in read_manifest(cohort.manifest).exams if each.case == FIRST)
    return read_feature_file(record, (), findings := [])[2], findings


def test_zeros_outside_another_tools_mask_are_no_values(cohort):
    table = foreign_table(cohort, FIRST).reset_index(drop=True)
    table.loc[:99, NAMES] = 0
    save_features(cohort, FIRST, ".parquet", table)
    rows, (finding,) = read_back(cohort)
    assert len(rows) == len(table) - 100 and "only zeros" in finding.message

    table[NAMES] = table[NAMES].abs() > table[NAMES].abs().median()  # Each is 0 on its own, too.
    save_features(cohort, FIRST, ".parquet", table)
    assert read_back(cohort)[0].shape == (len(table), len(NAMES))


def test_our_table_saved_with_decimal_commas_and_its_case_reads_the_same(cohort, out):
    cohort.keep([FIRST])
    written = prostate_da.write_features(cohort.manifest, out, config={"sequences": "t2"})
    table = pd.read_parquet(written.paths[FIRST]).iloc[:, :9].assign(case=FIRST.upper())
    table.to_csv(cohort.folder / "saved.csv", sep=";", decimal=",", index=False)
    cohort.set_cells([FIRST], features="saved.csv")
    assert np.array_equal(read_back(cohort)[0], table.filter(like=".").sort_index(axis=1))


def test_a_case_column_may_be_categorical_with_blanks(cohort):
    own, other = (foreign_table(cohort, case).assign(case=case) for case in (FIRST, LAST))
    table = pd.concat([own, other, other[:1].assign(case=None)]).astype({"case": "category"})
    save_features(cohort, FIRST, ".parquet", table)
    rows, findings = read_back(cohort)
    assert len(rows) == len(own) and not findings


def test_one_table_may_hold_every_exam(cohort, from_parquet, out):
    cases = SOURCE_CASES + TARGET_CASES
    tables = [foreign_table(cohort, case).assign(case=case) for case in cases]
    pd.concat(tables).to_parquet(cohort.folder / "all.parquet", index=False)
    cohort.set_cells(cases, features="all.parquet")
    cohort.run_for_maps(out, {"k": 2})
    assert same_maps(out, from_parquet.out)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="noise"), "lack noise"),
        (lambda table: table.drop(columns="k"), "no column k"),
        (lambda table: table.assign(noise="high"), "noise"),
        (lambda table: table.assign(i=table.i + 1, j=table.j + 1, k=table.k + 1), "from 0"),
        (lambda table: table.rename(columns={"i": "k", "k": "i"}), "not in the T2"),
        (lambda table: pd.concat([table, table[:1]]), "several rows"),
        (lambda table: table[:10], "expected under half"),
        (lambda table: table.assign(case=FIRST), f"case column has only {FIRST}"),
        (lambda table: table.assign(x_mm="left", y_mm=0, z_mm=0), "text in x_mm"),
    ],
)
def test_a_faulty_table_is_named(cohort, out, spoil, message):
    save_features(with_features(cohort), LAST, ".parquet", spoil(foreign_table(cohort, LAST)))
    with pytest.raises(InputError, match=f"{LAST}.*{message}"):
        cohort.run(out)


def test_features_for_only_some_exams_are_an_error(cohort, out):
    with_features(cohort).set_cells([LAST], features="")
    with pytest.raises(InputError, match=f"features column is blank for {LAST}"):
        cohort.run(out)


def test_labels_left_among_the_features_are_an_error(cohort, out):
    for case in SOURCE_CASES + TARGET_CASES:
        table = foreign_table(cohort, case).assign(outcome=0)
        if cohort.path(case, "lesions").exists():
            table["outcome"] = cohort.image(case, "lesions")[table.i, table.j, table.k]
        save_features(cohort, case, ".parquet", table)
    with pytest.raises(InputError, match="outcome is the same as the source's lesion labels"):
        cohort.run(out)


@pytest.mark.parametrize("format", ["parquet", "csv", "nifti"])
def test_our_features_fed_back_give_the_same_maps(cohort, tmp_path, format):
    cohort.keep([*SOURCE_CASES[:3], FIRST])
    settings = SMALL | {"sequences": "t2, adc" if format == "nifti" else None}
    direct = cohort.run_for_maps(tmp_path / "direct", settings)
    written = prostate_da.write_features(
        cohort.manifest, tmp_path / "features", format=format, config=settings
    )
    assert "adc" not in written.manifest.read_text().split()[0]
    with without_report():
        fed_back = prostate_da.run(
            written.manifest, source="1.5T", target="3T", out=tmp_path / "fed", config=settings
        )
    assert fed_back.maps[FIRST].read_bytes() == direct.maps[FIRST].read_bytes()


def test_a_written_table_has_the_voxels_indices_and_lps_positions(cohort, out):
    cohort.keep([FIRST])
    written = prostate_da.write_features(cohort.manifest, out, config={"sequences": "t2"})
    table = pd.read_parquet(written.paths[FIRST])
    indices = table[["i", "j", "k"]].to_numpy()
    assert sorted(indices.tolist()) == np.argwhere(cohort.image(FIRST, "mask")).tolist()
    ras_mm = nib.affines.apply_affine(nib.load(cohort.path(FIRST, "t2")).affine, indices)
    assert np.abs(table[["x_mm", "y_mm", "z_mm"]].to_numpy() - ras_mm * (-1, -1, 1)).max() < 2e-3


def test_a_real_exam_gives_the_papers_95_features(real_data, tmp_path, out):
    exam = real_data / "prostate" / "ProstateX-0218"
    cells = {"t2": "5.*", "adc": "9.*", "dce": "dce", "mask": "gland.nii.gz"}
    row = {column: next(exam.glob(pattern)) for column, pattern in cells.items()}
    Cohort(tmp_path).write([{"case": "a", "scanner": "3T"} | row])
    written = prostate_da.write_features(tmp_path / "manifest.csv", out, config={"preset": "paper"})
    table = pd.read_parquet(written.paths["a"]).filter(like=".")
    assert table.shape == (np.count_nonzero(values(row["mask"])), 95)
    assert np.isfinite(table.to_numpy()).all()


@pytest.mark.parametrize("slip", ["i and j are swapped", "j is counted from the other end"])
def test_a_table_that_counts_its_voxels_another_way_is_refused(cohort, slip):
    table = foreign_table(cohort, FIRST)
    if "swapped" in slip:
        table = table.rename(columns={"i": "j", "j": "i"})
    else:
        table["j"] = cohort.image(FIRST, "t2").shape[1] - 1 - table["j"]
    with pytest.raises(InputError, match=slip):
        read_saved(cohort, table)


def test_a_parquet_table_may_have_its_voxels_as_the_index(cohort):
    table = foreign_table(cohort, FIRST)
    indexed = read_saved(cohort, table.set_index(["i", "j", "k"]))
    assert np.array_equal(indexed, read_saved(cohort, table))


def read_saved(cohort, table):
    table.to_parquet(cohort.folder / "table.parquet")
    record = next(each for each in read_manifest(cohort.manifest).exams if each.case == FIRST)
    record = replace(record, features=Source(cohort.folder / "table.parquet"))
    return read_feature_file(record, (), [])[2]


def test_a_box_that_lacks_a_slice_of_the_gland_is_not_taken_for_a_reversed_one(cohort):
    mask = cohort.image(FIRST, "mask") > 0
    voxels = np.argwhere(np.ones(mask.shape)[..., : np.argwhere(mask)[:, 2].max()])
    table = pd.DataFrame(voxels, columns=["i", "j", "k"]).assign(height=voxels[:, 2] + 1)
    assert len(read_saved(cohort, table)) == mask[tuple(voxels.T)].sum() < mask.sum()
