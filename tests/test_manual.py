"""The manual's commands work, its links lead somewhere, and it names every setting."""

import re
import shlex
from pathlib import Path

import pytest
import tomli_w
from markets import TINY

import foxhunt
from foxhunt.cli import app, main
from foxhunt.config import Config, configure

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_walk_through_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("settings.toml").write_text(tomli_w.dumps(TINY))
    for line in blocks(PAGES[ROOT / "docs/runs.md"], "sh")[0].splitlines():
        main(shlex.split(line.replace("--preset quick", "--preset quick --config settings.toml"))[1:])
    assert (
        foxhunt.open_run("runs/first-holdout").decisions.row[0]
        == foxhunt.open_run("runs/first").decisions.row.max() + 1
    )


def test_every_other_command_parses():
    lines = [
        line for text in PAGES.values() for line in re.findall(r"^\s*(?:\S+/)?foxhunt (\w+ [^#|<>\n]*)", text, re.M)
    ]
    commands = [words for words in map(shlex.split, (line for line in lines if "'" not in line)) if words[0] in app]
    assert len(commands) > 8
    for words in commands:
        app.parse_args(words, exit_on_error=False)


def test_the_example_settings_are_valid(tmp_path):
    (tmp_path / "example.toml").write_text(blocks(PAGES[ROOT / "docs/runs.md"], "toml")[0])
    assert configure(tmp_path / "example.toml").market.multiplier == 20


def test_every_setting_is_named():
    manual = "".join(PAGES.values())
    names = [name.rpartition(".")[2] for name in Config().deciding()]
    assert [
        name
        for name in names
        if not re.search(rf"[`\n](\w+\.|--(no-)?)?{name.replace('_', '[_-]')}(`| =| [A-Z])", manual)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / file).resolve() if file else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", PAGES.get(target, ""), re.M)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
