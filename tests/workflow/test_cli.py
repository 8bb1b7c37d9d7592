import subprocess
import sys

import pytest

from prostate_da import __version__
from prostate_da.cli import main
from prostate_da.cli.printing import print_summary_findings
from prostate_da.errors import Finding
from tests.workflow.cohorts import FIRST, differing_files, same_maps

COMMANDS = "demo simulate scan check run predict evaluate export features rank"
HEAVY = "numpy scipy pandas numba sklearn ot dask matplotlib nibabel pydicom SimpleITK pydantic"


@pytest.fixture
def command(capsys):
    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(each) for each in arguments])
        return stopped.value.code, *capsys.readouterr()

    return call


def test_help_loads_no_heavy_library():
    arguments = sys.executable, "-X", "importtime", "-m", "prostate_da", "--help"
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & set(HEAVY.split())
    assert set(COMMANDS.split()) <= set(done.stdout.split())


@pytest.mark.parametrize("name", COMMANDS.split())
def test_every_command_has_help(command, name):
    exit_status, printed, _ = command(name, "--help")
    assert exit_status == 0
    assert f"prostate-da {name}" in printed


def test_version(command):
    assert command("--version")[:2] == (0, f"prostate-da {__version__}\n")


def test_run_does_what_the_function_does_and_names_its_files(command, cohort, baseline, out):
    exit_status, printed, progress = command(*cohort.command(out))
    assert exit_status == 0
    assert differing_files(out, baseline.out) == []
    assert all(str(out / name) in printed for name in ("report.html", "maps", "model.pda"))
    assert f"{baseline.metrics['voxel_auc_pooled']:.3f}" in printed
    assert "Reading exams" in progress


def test_predict_does_what_the_function_does(command, cohort, baseline, out):
    model = baseline.out / "model.pda"
    assert command("predict", model, cohort.manifest, "--scanner", "3t", "--out", out)[0] == 0
    assert same_maps(out, baseline.out)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run missing.csv --source 1.5T --target 3T --out o", "missing.csv"),
        ("run manifest.csv --source 7T --target 3T --out o", "1.5T"),
        ("run manifest.csv --source 3T --target 3T --out o", "two different scanners"),
        ("run manifest.csv --source 1.5T --target 3T --out small.yaml", "expected a folder"),
        ("run manifest.csv --source 1.5T --target 3T --out small.yaml/o", "expected a folder"),
        (f"run manifest.csv --source 1.5T --target 3T --out {'o' * 300}", "Check the path"),
        ("run manifest.csv --source 1.5T --target 3T --out o --cache small.yaml", "small.yaml"),
        ("run manifest.csv --source 1.5T --target 3T --out o --config no.yaml", "no.yaml"),
        ("run manifest.csv --source 1.5T --target 3T --out o --config manifest.csv", "settings"),
        ("run manifest.csv --source 1.5T --target 3T --out o --scheduler a://b", "scheduler"),
        ("run manifest.csv --source 1.5T --out o", "--target"),
        (f"run {FIRST}/t2.nii.gz --source 1.5T --target 3T --out o", "t2.nii.gz"),
        ("predict missing.pda manifest.csv --out o", "no such file"),
        ("predict manifest.csv manifest.csv --out o", "not a whole model"),
        ("evaluate missing manifest.csv --out o", "not a folder"),
        ("export . manifest.csv --out o", "no map"),
        ("features manifest.csv --out o --format hdf5", "parquet, csv, nifti"),
        ("features manifest.csv --out small.yaml", "small.yaml"),
        ("simulate . --size huge", "demo or paper"),
        ("scan missing --out m.csv", "not a folder"),
        ("check missing.csv", "missing.csv"),
        ("rank missing.csv missing.csv", "missing.csv"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(command, cohort, monkeypatch, line, message):
    monkeypatch.chdir(cohort.folder)
    exit_status, printed, errors = command(*line.split())
    assert exit_status == 2
    assert message in printed + errors


def test_warnings_about_exams_never_crowd_out_those_about_the_study(capsys):
    many = [Finding("warning", f"its ADC is {n}", case=f"case-{n}") for n in range(40)]
    print_summary_findings([*many, Finding("warning", "the scanners differ")])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) < 20
    assert lines[-1] == "warning: the scanners differ."


@pytest.mark.parametrize(
    "words", ["check {} --sheets", "features {} --out", "export maps {} --out"]
)
def test_a_file_in_place_of_an_output_folder_is_refused(command, shared_cohort, words):
    manifest = shared_cohort.manifest
    exit_status, _, errors = command(*(w.format(manifest) for w in words.split()), manifest)
    assert exit_status == 2
    assert "this is a file; expected a folder" in errors


def test_check_lists_every_faulty_row(command, tmp_path):
    (tmp_path / "m.csv").write_text("case,scanner\n" + "".join(f"c{n},\n" for n in range(40)))
    exit_status, _, errors = command("check", tmp_path / "m.csv")
    assert (exit_status, errors.count("has no scanner")) == (2, 40)
