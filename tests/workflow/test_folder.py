"""What an output folder is left with, whatever happens to the run."""

import errno
import itertools
import os
from pathlib import Path
from unittest import mock

import pytest

import prostate_da
from prostate_da import InputError
from prostate_da.export.job_folder import claimed
from prostate_da.files import write_json
from tests.workflow.cohorts import FIRST, LAST, contents, differing_files, same_maps, status

USERS_FILES = (
    "notes.txt",
    ".lock",
    "dicom/patient/IM0001.dcm",
    "dicom/IM0002.dcm",
    "figures/poster.svg",
    "curves/mine.csv",
    "maps/atlas.nii.gz",
)


def job(*cases, seed=0):
    return {"command": "run", "seed": seed, "target": [{"case": case} for case in cases]}


def put(out, *names):
    for name in names:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(name)


def finish(out, job, *names, overwrite=False):
    with claimed(out, job, ["report.html"], overwrite=overwrite) as (output, _):
        put(output.staging, *names)


def test_a_different_run_is_refused_and_changes_nothing(cohort, out):
    cohort.run_for_maps(out)
    before = contents(out)
    with pytest.raises(InputError, match=r"differs in settings \(k\).*--overwrite"):
        cohort.run(out, {"k": 5})
    cohort.save(FIRST, "t2", cohort.image(FIRST, "t2") + 1)
    with pytest.raises(InputError, match=rf"differs in target \({FIRST}\)"):
        cohort.run(out)
    assert contents(out) == before


def test_overwrite_leaves_nothing_of_the_earlier_run(cohort, tmp_path, out):
    cohort.run(out)
    cohort.keep([row["case"] for row in cohort.rows() if row["case"] != LAST])
    cohort.run_for_maps(out, overwrite=True)
    cohort.run_for_maps(tmp_path / "fresh")
    assert differing_files(out, tmp_path / "fresh") == []


def test_a_failed_overwrite_leaves_the_finished_run_whole(cohort, out):
    cohort.run_for_maps(out)
    before, adc = contents(out), cohort.path(FIRST, "adc")
    adc.write_bytes(adc.read_bytes()[:2000])
    with pytest.raises(InputError, match=FIRST):
        cohort.run_for_maps(out, overwrite=True)
    assert contents(out) == before


def test_a_run_of_release_0_3_is_replaced_whole(out):
    put(out, "maps/a_probability.nii.gz", "figures/roc.svg", "report.html", *USERS_FILES)
    write_json(out / "run.json", {"status": "finished", "identity": "0", **job("a")})
    finish(out, job("b"), "maps/b_probability.nii.gz", overwrite=True)
    left = {name for name in contents(out) if not name.startswith(".prostate-da/")}
    assert left == {"run.json", "maps/b_probability.nii.gz", *USERS_FILES}


def test_predict_never_replaces_a_run_even_if_its_model_was_moved(cohort, out, tmp_path):
    cohort.run_for_maps(out)
    for place in out / "model.pda", tmp_path / "moved.pda":
        model = (out / "model.pda").rename(place)
        before = contents(out)
        with pytest.raises(InputError, match="results would be lost"):
            prostate_da.predict(model, cohort.manifest, out, overwrite=True)
        assert contents(out) == before


def test_the_users_own_files_outlive_overwriting_and_resuming(out):
    put(out, *USERS_FILES)
    finish(out, job("a"), "maps/a_probability.nii.gz", "dicom/a_probability.dcm", "figures/roc.svg")
    with pytest.raises(KeyboardInterrupt), claimed(out, job("b"), overwrite=True) as (output, _):
        put(output.staging, "maps/b_probability.nii.gz")
        raise KeyboardInterrupt
    finish(out, job("c"), overwrite=True)
    left = contents(out)
    assert {name for name in left if not name.startswith(".prostate-da/")} == {
        "run.json",
        *USERS_FILES,
    }
    assert all(left[name] == name.encode() for name in USERS_FILES)


@pytest.mark.parametrize("name", ["report.html", "run.json", "maps/a_probability.nii.gz"])
def test_a_file_of_unknown_origin_is_replaced_only_when_asked(out, name):
    put(out, name)
    with pytest.raises(InputError, match=f"already holds {name}"):
        finish(out, job("a"))
    assert (out / name).read_text() == name
    finish(out, job("a"), overwrite=True)
    assert status(out) == "finished"


def test_another_tools_map_is_neither_deleted_nor_mixed_in(out):
    put(out, "maps/theirs_probability.nii.gz")
    with pytest.raises(InputError, match=r"theirs_probability.*belongs to no run"):
        finish(out, job("a"), overwrite=True)
    assert (out / "maps/theirs_probability.nii.gz").exists()


def test_a_failed_repeat_leaves_a_finished_run_whole(out):
    finish(out, job("a"), "model.pda")
    before = contents(out)
    with pytest.raises(KeyboardInterrupt), claimed(out, job("a"), overwrite=False):
        raise KeyboardInterrupt
    assert contents(out) == before


def test_two_runs_cannot_hold_one_folder(out):
    with claimed(out, job("a"), overwrite=False), pytest.raises(InputError, match="another run"):
        finish(out, job("a"))


def test_a_disk_that_fills_at_any_write_leaves_a_run_that_resumes(cohort, tmp_path, out):
    """Each attempt gets two files further than the last."""
    cohort.keep(["sim15-002", "sim15-003", FIRST])
    settings = {"sequences": "t2"}
    expected = contents(cohort.run_for_maps(tmp_path / "whole", settings).out)

    for room in itertools.count(0, 2):
        writes = itertools.count()

        def replace(path, target, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.replace(path, target)  # noqa: PTH105 (Path.replace is this function)

        try:
            with mock.patch.object(Path, "replace", replace):
                cohort.run_for_maps(out, settings, cache=tmp_path / "cache")
            break
        except OSError:
            if (out / "run.json").exists() and status(out) == "finished":
                assert same_maps(out, tmp_path / "whole")
    assert room > 4
    assert contents(out) == expected


def test_an_unfinished_run_is_not_evaluated_or_exported(cohort, tmp_path, out):
    with (
        mock.patch("prostate_da.workflow.run_maps.write_report", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        cohort.run(out)
    for command in prostate_da.evaluate, prostate_da.export_dicom:
        with pytest.raises(InputError, match="has not finished"):
            command(out, cohort.manifest, tmp_path / "next")
