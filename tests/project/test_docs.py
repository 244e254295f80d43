"""The docs' code runs, their links lead somewhere, and the list of names matches the package."""

import inspect
import re
import textwrap
from pathlib import Path

import pytest

import cuelist as cl
from cuelist import oa
from docs.site.public_names import public_names
from tests.support.checks import run_script

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NAMES_BY_TOPIC = ROOT / "docs" / "api.md"
FENCE = re.compile(r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """The page's Python blocks, each on its own lines, so that a traceback points into the page."""
    text, script = page.read_text("utf-8"), ""
    for block in FENCE.finditer(text):
        if block["language"] == "python":
            script += "\n" * (text.count("\n", 0, block.start("code")) - script.count("\n"))
            script += textwrap.dedent(block["code"])
    return script


def prose_of(page):
    return FENCE.sub("", page.read_text("utf-8"))


def code_spans_of(page):
    return re.findall(r"`([^`]+)`", prose_of(page))


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def members_of(thing):
    return [name for name in dir(thing) if not name.startswith("_")]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@each([page for page in PAGES if "```python" in page.read_text("utf-8")])
def test_the_code_of_a_page_runs_from_top_to_bottom(page, device, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = script_of(page)
    assert script.strip()
    run_script(script, device)


@each(PAGES)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_list_of_names_has_everything_public_and_nothing_else():
    spans = {span.removeprefix("cuelist.") for span in code_spans_of(NAMES_BY_TOPIC)}
    public = {entry.full_name.removeprefix("cuelist."): entry for entry in public_names()}
    modules = {entry.name for entry in public.values() if inspect.ismodule(entry.value)}
    modules.remove("cuelist.oa")  # its names are in the tutorial
    assert {name for name, entry in public.items() if entry.owner in modules} - spans == set()

    rows = re.findall(r"^\|.*\| (`.*`) \|$", prose_of(NAMES_BY_TOPIC), re.MULTILINE)
    listed = set(re.findall(r"`([^`]+)`", " ".join(rows)))
    assert listed and listed - set(public) == set()


def test_the_package_exports_every_public_name_that_it_has():
    names = {name for name in members_of(cl) if not inspect.ismodule(getattr(cl, name))}
    assert names - set(cl.__all__) == set()


def test_the_tutorial_names_everything_in_oa():
    named = set(re.findall(r"\w+", " ".join(code_spans_of(ROOT / "docs" / "tutorial.md"))))
    owners = (oa.Engine, oa.FnMatrix, oa.Result, oa.Status)
    methods = {name for owner in owners for name in members_of(owner)}
    assert {*oa.__all__, *oa.MatMulPrecision.__members__, *methods} - named == set()
