from pathlib import Path

import pytest

from prostate_da import InputError
from prostate_da.config import Settings, load_settings
from prostate_da.files import cache_folder

CONFIGS = Path(__file__).parents[1] / "configs"
CLEAN = "k: 20\nsequences: [t2, adc]\nlesion_labels: [3, 4]\nmatching:\n  draws: 2\n"


@pytest.fixture
def load(tmp_path):
    def from_text(text, encoding="utf-8"):
        (tmp_path / "settings.yaml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "settings.yaml")

    return from_text


def test_the_papers_file_is_the_recipe_that_reports_compare_with():
    assert load_settings(CONFIGS / "paper.yaml") == load_settings({"preset": "paper"})


def test_a_setting_beside_a_preset_replaces_that_one_alone():
    settings = load_settings({"preset": "paper", "k": 7, "matching": {"draws": 2}})
    assert (settings.k, settings.classifier) == (7, "svm")
    assert (settings.matching.draws, settings.matching.target_voxels) == (2, 50_000)


@pytest.mark.parametrize("config", [{"atlas": False}, {"features": {"correct_bias": True}}])
def test_a_removed_setting_is_named_as_such(config):
    with pytest.raises(InputError, match="was removed"):
        load_settings(config)


@pytest.mark.parametrize("path", sorted(CONFIGS.glob("*.yaml")), ids=lambda path: path.name)
def test_every_shipped_file_changes_something(path):
    assert load_settings(path) != Settings()


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (CLEAN, "utf-8-sig"),
        (CLEAN.replace("\n", "\r\n"), "utf-16"),
        (f"---\n# Étude à 3T\n\n{CLEAN.rstrip()}", "utf-8"),
        (CLEAN.replace("[t2, adc]", "T2, ADC").replace("[3, 4]", "3, 4"), "utf-8"),
        (CLEAN.replace("[t2, adc]", "\n  - t2\n  - adc"), "utf-8"),
        (CLEAN.replace("20", "020"), "utf-8"),
        (CLEAN.replace("20", '"20"').replace("[3, 4]", "['3', '4']"), "utf-8"),
        (CLEAN + "features:\n  # context: false\n", "utf-8"),
    ],
)
def test_files_as_people_save_them(load, text, encoding):
    settings = load(text, encoding)
    assert (settings.k, settings.sequences, settings.lesion_labels) == (20, ("t2", "adc"), (3, 4))
    assert settings.matching.draws == 2
    assert settings.features == Settings().features


def test_a_file_of_comments_gives_the_defaults(load):
    assert load("# k: 20\n") == Settings()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clasifier: svm", "no setting clasifier. The nearest is classifier"),
        ("features:\n  normalize: false", "The nearest is features.normalise"),
        ("draws: 3", "The nearest is matching.draws"),
        ("classifier: forest", "classifier is 'forest'.*logistic"),
        ("matching.draws: 2", "within its section.*indent draws below matching"),
        ("training_voxels: 24.000", "point may mark thousands"),
        ("k: 0", "k is 0"),
        ("k: 0,5", "k is '0,5'"),
        ("k: yes", "k is True"),
        ("seed: 1:30", "seed is '1:30'"),
        ("seed: 2024-13-45", "seed is '2024-13-45'"),
        ("features:\n  spacing_mm: 80", "spacing_mm should be from"),
        ("features:\n  spacing_mm: .nan", "spacing_mm should be from"),
        ("k: 5\nk: 6", "k is set twice"),
        ("k:20", "a space after the colon"),
        ("k = 20", "name: value"),
        ("matching:\n\tdraws: 2", "line 2.*indented with spaces"),
        ("k: !!python/name:os.getcwd", "cannot be read"),
        ("k: !!float many", "cannot be read"),
    ],
)
def test_a_fault_is_named_with_its_file(load, text, message):
    with pytest.raises(InputError, match=rf"settings\.yaml.*{message}"):
        load(text)


def test_every_fault_is_told_at_once():
    with pytest.raises(InputError) as caught:
        load_settings({"k": -1, "sed": 3})
    assert len(caught.value.findings) == 2


def test_the_cache_option_wins_over_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("PROSTATE_DA_CACHE", str(tmp_path / "variable"))
    assert cache_folder(None) == tmp_path / "variable"
    assert cache_folder(tmp_path / "option") == tmp_path / "option"
