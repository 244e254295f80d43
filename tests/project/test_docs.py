"""The docs' code runs, their links lead somewhere, and the reference matches the package."""

import inspect
import re
import textwrap
from pathlib import Path

import pytest

import cuelist as cl
from cuelist import oa
from tests.support.checks import run_script

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = ROOT / "docs" / "api.md"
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


def public_names(thing):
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


@pytest.fixture
def public():
    """Everything public, by its spelling in the reference."""
    with cl.Engine("cpu") as engine:
        plan = engine.capture(lambda: cl.ones((2, 2)))
        profile = plan.profile()
        owners = {
            "engine": engine,
            "event": engine.submit(timed=True),
            "plan": plan,
            "profile": profile,
            "launch": profile[0],
            "x": plan.outputs,
            "kernel": cl.Kernel("__global__ void nothing() {}", "nothing"),
        }
        found = {name: getattr(cl, name) for name in cl.__all__}
        for module in ("blas", "linalg"):
            inside = found.pop(module)
            found |= {f"{module}.{name}": getattr(inside, name) for name in inside.__all__}
        for prefix, owner in owners.items():
            found |= {f"{prefix}.{name}": getattr(owner, name) for name in public_names(owner)}
        del found["profile.count"], found["profile.index"]  # those of any sequence
        return found | {"kernel": owners["kernel"]}


def test_the_reference_names_everything_public(public):
    named = {span.partition("(")[0] for span in code_spans_of(REFERENCE)}
    assert set(public) - named == set()


def test_the_reference_gives_the_real_signatures(public):
    calls = re.findall(r"`([\w.]+)\(([^`]*)\)`", prose_of(REFERENCE))
    assert calls
    for name, parameters in calls:
        stated = eval(f"lambda {parameters}: None")
        assert parameters_of(stated) == parameters_of(public[name]), name


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [(p.name, p.default, p.kind is p.KEYWORD_ONLY) for p in parameters]


def test_the_tutorial_names_everything_in_oa():
    named = set(re.findall(r"\w+", " ".join(code_spans_of(ROOT / "docs" / "tutorial.md"))))
    owners = (oa.Engine, oa.FnMatrix, oa.Result, oa.Status)
    methods = {name for owner in owners for name in public_names(owner)}
    assert {*oa.__all__, *oa.MatMulPrecision.__members__, *methods} - named == set()
