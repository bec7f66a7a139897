"""Runs the docs' commands and examples, and checks that the docs omit no preset or choice."""

import re
import shutil

import pytest

from tests.commands import run_in_process
from tests.helpers import PRESETS, ROOT

PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
EXAMPLES = ROOT / "docs/examples"


def read_page(name):
    return PAGES[ROOT / "docs" / name]


def find_blocks(language, text):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def list_commands(text):
    lines = "".join(find_blocks("sh", text)).splitlines()
    return [line.removeprefix("testbed ") for line in lines if line.startswith("testbed ")]


def shrink_command(command):
    """Make a `run` small, and interpret it, as compiling would take longer."""
    if not command.startswith("run "):
        return command
    budget = "episodes=20" if "episodes=" in command else "steps=1000"
    return re.sub(r"trials=\d+", "trials=2", f"{command} {budget} replicates=2 compile=false")


@pytest.mark.parametrize(
    "path", [path for path, text in PAGES.items() if list_commands(text)], ids=lambda p: p.name
)
def test_a_page_s_commands_run_in_order(path, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path, dirs_exist_ok=True)
    commands = list_commands(PAGES[path])
    if not commands[0].startswith(("run", "check", "describe")):
        commands.insert(0, "run experiment=my_study")
    for command in commands:
        assert run_in_process(shrink_command(command), tmp_path), command


@pytest.mark.parametrize(
    "name", ["plugins.md", "tutorial.md", "config.md", "bandits.md", "features.md"]
)
def test_the_files_shown_are_the_ones_that_are_tested(name):
    files = [path.read_text() for path in EXAMPLES.rglob("*.*") if path.suffix in (".py", ".yaml")]
    blocks = find_blocks("(?:python|yaml)", read_page(name))
    assert blocks and all(any(block in file for file in files) for block in blocks)


def test_the_python_examples_run(capsys):
    import mlflow

    try:
        for block in find_blocks("python", read_page("python.md")):
            exec(block, {})
    finally:
        mlflow.set_tracking_uri(None)
    output = capsys.readouterr().out
    assert "Over the whole of training" in output
    assert re.search(r"\[([0-3] ){15}[0-3]\]", output)


def test_every_link_has_a_target():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), (path.name, target)
            headings = re.findall("^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in ["", *slugs], (path.name, target, anchor)


def test_every_preset_choice_and_page_is_listed():
    gallery = read_page("presets.md")
    assert [preset for preset in PRESETS if f"figures/{preset}.png" not in gallery] == []
    manual = "".join(text for path, text in PAGES.items() if path.name != "reference.md")
    choices = [p.stem for group in ("agent", "env") for p in ROOT.glob(f"conf/{group}/*.yaml")]
    assert [name for name in choices if not re.search(rf"[`=]{name}`", manual)] == []
    readme = PAGES[ROOT / "README.md"]
    assert [path.name for path in ROOT.glob("docs/*.md") if path.name not in readme] == []
