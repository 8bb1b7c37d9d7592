"""The docs' examples run as they stand, in a folder in which a smaller demo has been run."""

import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path
from unittest import mock

import pytest

from prostate_da.cli import main
from prostate_da.simulation.cohort import EXAMS

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("data_manifest/*.md")])
EXAMPLE = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples_of(page):
    return EXAMPLE.findall(page.read_text(encoding="utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    assert program == "prostate-da", f"Put other programs in an sh block: {line}"
    with pytest.raises(SystemExit) as stopped:
        main(arguments)
    assert stopped.value.code == 0, line


@pytest.fixture(scope="module")
def few_trees():
    with mock.patch("prostate_da.adaptation.learners.TREES", 10):
        yield


@pytest.fixture(scope="module")
def demo(tmp_path_factory, few_trees):
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(ROOT / "configs", folder / "configs")
    with chdir(folder), mock.patch.dict(EXAMS, demo=(4, 3)):
        run_command("prostate-da demo --out demo")
    return folder


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=name_of)
def test_the_examples_run(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "scratch"))
    monkeypatch.setenv("PROSTATE_DA_CACHE", str(demo / "demo" / "cache"))
    names = {"__name__": "__main__"}
    for language, text in examples_of(page):
        if language == "python":
            exec(compile(text, f"an example in {name_of(page)}", "exec"), names)
        else:
            lines = re.findall(r"^\$ (.*)", text.replace("\\\n", " "), re.MULTILINE)
            assert lines, "A console block's commands start with `$ `."
            for line in lines:
                run_command(line)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in LINK.findall(page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_pages_that_the_code_names_exist():
    code = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("prostate_da/**/*.py"))
    named = set(re.findall(r"\b(?:docs|data_manifest)/[\w-]+\.md", code))
    assert named
    assert sorted(name for name in named if not (ROOT / name).exists()) == []
