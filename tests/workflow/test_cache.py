import json
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from prostate_da import InputError
from prostate_da.exams.hashes import hash_record
from prostate_da.features.recipe import FeatureRecipe
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.store import cache as store_module
from prostate_da.store.cache import Store
from prostate_da.store.plans import plan_features
from tests.imaging.builders import save_datasets, write_dicom_series
from tests.workflow.cohorts import FIRST, contents, same_maps, without_report


def no_image_read():
    failure = mock.Mock(side_effect=AssertionError("an image was read"))
    return mock.patch.multiple(store_module, prepare_exam=failure, load_outlines=failure)


def stored(cohort, cache, sequences=None, **recipe):
    """All that the store holds for one exam."""
    record = read_manifest(cohort.manifest).of_scanner("3T")[0]
    plan = plan_features([record], sequences, FeatureRecipe(**recipe), [])
    hashed = hash_record(record, plan.sequences)
    exam = Store(cache).exam(hashed, plan)
    labels = Store(cache).labels(hashed, exam, ()).labels()
    anatomy = exam.anatomy()
    arrays = exam.table(plan), labels, anatomy.t2, anatomy.mask, anatomy.zones, anatomy.grid.affine
    return exam.b_value, [array.tobytes() for array in arrays]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def test_another_classifier_or_k_reads_no_image_even_after_the_cohort_moves(cohort, baseline, out):
    with no_image_read():
        result = cohort.run_for_maps(out, {"classifier": "svm", "k": 7})
    assert len(result.selected_features) == 7


def test_a_cached_warning_names_the_files_present_place(cohort, tmp_path):
    cohort.save(FIRST, "t2", 0 * cohort.image(FIRST, "t2") + 7)
    cohort.run_for_maps(tmp_path / "first")
    moved = cohort.copy(tmp_path / "moved")
    with no_image_read():
        result = moved.run_for_maps(tmp_path / "second")
    assert str(moved.path(FIRST, "t2")) in [finding.file for finding in result.findings]


@pytest.mark.parametrize("column", ["t2", "adc", "dwi", "dce", "mask", "zones", "lesions"])
def test_a_changed_image_is_never_served_stale(cohort, cache, tmp_path, column):
    before, stat = stored(cohort, cache), cohort.path(FIRST, column).stat()
    cohort.save(FIRST, column, np.roll(cohort.image(FIRST, column), 1, axis=0))
    os.utime(cohort.path(FIRST, column), ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert before != stored(cohort, cache) == stored(cohort, tmp_path / "empty")


def test_one_changed_dicom_slice_is_never_served_stale(cohort, cache):
    t2, folder = read_volume(Source(cohort.path(FIRST, "t2")), []), cohort.folder / "t2-dicom"
    slices = write_dicom_series(folder, t2)
    cohort.set_cells([FIRST], t2=folder.name)
    before = stored(cohort, cache, ["t2"])
    middle = slices[len(slices) // 2]
    middle.PixelData = (middle.pixel_array + 1).tobytes()
    save_datasets(folder, [middle])
    assert stored(cohort, cache, ["t2"]) != before


def test_changed_sidecars_and_settings_are_never_served_stale(cohort, cache):
    seen = [stored(cohort, cache)]
    (cohort.folder / FIRST / "dwi.bval").write_text("2000")
    seen.append(stored(cohort, cache))
    sidecar = cohort.folder / FIRST / "dce.json"
    times_s = json.loads(sidecar.read_text())["FrameTimesStart"]
    sidecar.write_text(json.dumps({"FrameTimesStart": [1.2 * each for each in times_s]}))
    seen += [stored(cohort, cache), stored(cohort, cache, spacing_mm=1.1)]
    assert all(seen.count(each) == 1 for each in seen)


def test_entries_do_not_outlive_a_change_to_the_readers_or_features(cohort, cache):
    stored(cohort, cache, ["t2"])
    with (
        mock.patch.object(store_module, "_code_hash", lambda: "other code"),
        no_image_read(),
        pytest.raises(AssertionError, match="an image was read"),
    ):
        stored(cohort, cache, ["t2"])


def test_a_file_that_changes_while_it_is_read_is_not_cached(cohort, cache):
    compute = store_module.prepare_exam

    def change_then_compute(*arguments):
        cohort.save(FIRST, "t2", cohort.image(FIRST, "t2") + 1)
        return compute(*arguments)

    with (
        mock.patch.object(store_module, "prepare_exam", change_then_compute),
        pytest.raises(InputError, match="changed while it was being read"),
    ):
        stored(cohort, cache, ["t2"])
    assert not list(cache.glob("*"))


def test_damaged_entries_are_computed_again(cohort, cache):
    expected = stored(cohort, cache, ["t2"])
    for name, whole in contents(cache).items():
        places = 10, 20, 60, len(whole) // 2, len(whole) - 50, len(whole) - 100
        flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in places]
        for damaged in b"", whole[:-200], *flipped:
            (cache / name).write_bytes(damaged)
            assert stored(cohort, cache, ["t2"]) == expected


def test_two_runs_at_once_share_an_empty_cache(cohort, baseline, cache, tmp_path):
    outs = tmp_path / "one", tmp_path / "two"
    with without_report(), ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda out: cohort.run(out, cache=cache), outs))
    assert all(same_maps(out, baseline.out) for out in outs)
    assert not list(cache.glob(".partial*"))


def test_only_our_own_long_unused_entries_are_dropped(cohort, cache):
    stored(cohort, cache, ["t2"])
    in_use = set(contents(cache))
    stored(cohort, cache, ["t2"], spacing_mm=1.1)
    shutil.copy(next(cache.glob("*.npz")), cache / "exam-12.npz")
    long_ago = time.time() - 40 * 86_400
    for path in cache.iterdir():
        os.utime(path, (long_ago, long_ago))
    stored(cohort, cache, ["t2"])
    Store(cache).prepare()
    assert set(contents(cache)) == in_use | {"exam-12.npz"}


def test_over_the_size_limit_the_longest_unused_entries_go_but_none_of_today(cache):
    cache.mkdir()
    names = [f"exam-{days:032}.npz" for days in (0, 2, 3, 4)]
    for name, days in zip(names, (0, 2, 3, 4), strict=True):
        (cache / name).write_bytes(bytes(1000))
        os.utime(cache / name, (time.time() - days * 86_400,) * 2)
    for most_bytes, kept in (2500, names[:2]), (10, names[:1]):
        with mock.patch.object(store_module, "MOST_GB", most_bytes / 1e9):
            Store(cache).prepare()
        assert set(contents(cache)) == set(kept)
