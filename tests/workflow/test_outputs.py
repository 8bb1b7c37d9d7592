"""Every command that writes follows one rule, and never costs a user a file."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest

from prostate_da import InputError
from prostate_da.cli import main
from prostate_da.outputs import is_half_replaced, staged_output
from tests.export.exams import make_study
from tests.report.builders import scored_exam, write_maps, write_study
from tests.workflow.cohorts import FIRST, contents

# Each command line, and one file that it writes.
COMMANDS = {
    "evaluate maps study/manifest.csv --out out": "metrics.json",
    "export dicom/run dicom/manifest.csv --out out": "a_candidates.dcm",
    "features study/manifest.csv --out out": "case-0_features.parquet",
    "features study/manifest.csv --out out --format nifti": "case-0_features/t2.value.nii.gz",
    "check study/manifest.csv --sheets out": "case-0.png",
    "scan study --out out/manifest.csv": "manifest.csv",
    "rank a.csv b.csv --out out/ranking.csv": "ranking.csv",
    "simulate out": "sim15-001/mask.nii.gz",
}


def exit_status(line):
    with pytest.raises(SystemExit) as stopped:
        main(line.split())
    return stopped.value.code


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def write(folder, command="test", names=(), overwrite=False, **texts):
    with staged_output(folder, command, overwrite=overwrite) as output:
        output.reserve(names)
        for name, text in texts.items():
            (output.staging / name).write_text(text)


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("prostate_da.report.figures.curve_figures", lambda *_: ())
    monkeypatch.setattr("prostate_da.simulation.cohort.EXAMS", {"demo": (1, 1)})
    write_study(tmp_path / "study", [scored_exam(0)])
    write_maps(tmp_path / "maps", [scored_exam(0)])
    make_study(tmp_path / "dicom")
    for seed, name in enumerate(["a.csv", "b.csv"]):
        table = np.random.default_rng(seed).normal(size=(9, 3))
        np.savetxt(name, table, delimiter=",", header="p,q,r", comments="")


@pytest.mark.parametrize(("line", "name"), COMMANDS.items(), ids=COMMANDS.values())
def test_a_users_file_is_replaced_only_if_it_is_in_the_way_and_they_ask(inputs, out, line, name):
    others = ["figures/ranking.svg", "curves/mine.csv", "case-0_features/notes.txt"]
    for each in name, *others:
        (out / each).parent.mkdir(parents=True, exist_ok=True)
        (out / each).write_text("mine")
    before = contents(out)
    assert exit_status(line) == 2
    assert contents(out) == before
    assert exit_status(f"{line} --overwrite") == 0
    assert [each for each, data in contents(out).items() if data == b"mine"] == sorted(others)


def test_a_command_replaces_its_own_files_until_someone_edits_one(out):
    write(out, a="1", b="1")
    write(out, names=["b"], a="2")
    assert visible(out) == {"a": b"2"}
    with pytest.raises(InputError, match="already holds a,"):
        write(out, command="another", a="3")
    (out / "a").write_text("edited")
    with pytest.raises(InputError, match="already holds a,"):
        write(out, a="3", c="3")
    assert visible(out) == {"a": b"edited"}


def test_a_command_stopped_while_it_moves_its_files_is_known_and_can_be_repeated(out):
    write(out, a="1", b="1")
    moves = iter([shutil.move, mock.Mock(side_effect=KeyboardInterrupt)])
    with (
        mock.patch("shutil.move", lambda *paths: next(moves)(*paths)),
        pytest.raises(KeyboardInterrupt),
    ):
        write(out, a="2", b="2")
    assert is_half_replaced(out, "test")
    write(out, a="3", b="3")
    assert visible(out) == {"a": b"3", "b": b"3"}
    assert not is_half_replaced(out, "test")


def test_an_evaluation_without_labels_keeps_no_earlier_metrics(inputs, tmp_path, out):
    line = next(iter(COMMANDS))
    assert exit_status(line) == 0
    write_study(tmp_path / "study", [scored_exam(0, labelled=False)])
    assert exit_status(line) == 0
    assert list(visible(out)) == ["report.html"]


def test_a_report_names_no_input_file_or_folder(inputs, tmp_path, out):
    for folder in "SURNAME-a", "SURNAME-b":
        shutil.copytree("maps", folder)
        (tmp_path / folder / "SURNAME.nii.gz").touch()
    shutil.move("study", "SURNAME")
    assert exit_status("evaluate SURNAME-a SURNAME/manifest.csv --compare SURNAME-b --out out") == 0
    assert json.loads((out / "metrics.json").read_bytes())["findings"]
    assert [name for name, data in contents(out).items() if b"SURNAME" in data] == []


@pytest.mark.parametrize(
    "line",
    [
        "run m.csv --source A --target DU --target FG --out o",
        "predict m.pda m.csv --scanner DU --scanner=FG --out o",
        "evaluate a m.csv --compare b --compare c --out o",
    ],
)
def test_a_repeated_option_is_refused_and_not_dropped(capsys, line):
    assert exit_status(line) == 2
    assert "was given 2 times" in capsys.readouterr().err


def test_running_out_of_memory_is_told_with_the_case(cohort, capsys, out):
    cohort.keep([FIRST])
    with mock.patch("prostate_da.exams.features.extract_features", side_effect=MemoryError):
        assert exit_status(f"features {cohort.manifest} --out {out}") == 2
    assert f"memory ran out in case {FIRST}" in capsys.readouterr().err
    assert not out.exists()


def test_an_unwritable_cache_is_refused_before_any_work(cohort, capsys, out):
    denied = PermissionError(13, "Permission denied")  # Permissions do not stop root, as in CI.
    with mock.patch("prostate_da.files.TemporaryFile", side_effect=denied):
        assert exit_status(" ".join(cohort.command(out))) == 2
    (told,) = capsys.readouterr().err.splitlines()
    assert "nothing can be written here" in told and "--cache" in told
