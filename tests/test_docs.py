"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from toyfast.cli import VERBS
from toyfast.toy import DEMO_TASK

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    found = re.findall(rf"(<!-- not run -->\n)?```{language}\n(.*?)```", page.read_text(), re.DOTALL)
    return [code for skipped, code in found if not skipped]


def run(arguments, folder):
    process = subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, f"{arguments}\n{process.stderr}"
    return process.stdout


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_run(page, tmp_path):
    shutil.copytree(DEMO_TASK, tmp_path / "task")
    (tmp_path / "example.py").write_text("\n".join(blocks(page, "python")))
    run(["example.py"], tmp_path)


def test_the_tour_of_the_commands_runs(tmp_path):
    commands = [line for block in blocks(ROOT / "docs" / "commands.md", "sh") for line in block.splitlines()]
    assert commands
    for command in commands:
        run(["-m", *shlex.split(command, comments=True)], tmp_path)


def test_every_verb_is_in_the_manual():
    manual = (ROOT / "docs" / "commands.md").read_text()
    assert [verb for verb in VERBS if f"`{verb}" not in manual] == []


def test_the_readme_shows_what_the_demo_prints(tmp_path):
    # The generic build may differ in a last digit, so figures are left out.
    def words(text):
        return re.sub(r"[-+]?\d\.\d+", "", text).split()

    shown = words(blocks(ROOT / "README.md", "text")[0])
    assert words(run(["-m", "toyfast", "demo"], tmp_path))[: len(shown)] == shown


@pages
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
