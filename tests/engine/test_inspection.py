"""Seeing a plan: its table, its graph, its picture and its profile."""

import csv
import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import cuelist as cl
from cuelist.engine.inspection import nvtx_ranges
from tests.support.checks import assert_same, assert_works, count_slowly, raises

SVG = "{http://www.w3.org/2000/svg}"
NOTHING = cl.Kernel(
    'extern "C" __global__ void touch(const float* x, float* y) {}', "touch", reference=slice
)


def touch(read, written):
    """One launch that fuses with no other."""
    NOTHING(1, 1, read, written)


@pytest.fixture
def diamond(engine):
    a, b, c, d = (cl.empty(4) for _ in range(4))
    return engine.capture(lambda: [touch(a, b), touch(b, c), touch(b, d), touch(c, d)])


def edges_of(plan):
    return set(re.findall(r'"([\d.]+)" -> "([\d.]+)"', plan.to_dot()))


def boxes_of(plan):
    """The lines of text in each box of the picture."""
    groups = ElementTree.fromstring(plan.to_svg()).iter(f"{SVG}g")
    return [texts for group in groups if (texts := [t.text for t in group.iter(f"{SVG}text")])]


def test_explain_gives_the_line_the_route_and_the_work(engine):
    a, b = cl.ones((10, 30)), cl.ones((20, 30))
    plan = engine.capture(lambda: cl.matmul_nt(a, b))
    line = sys._getframe().f_lineno - 1
    (product,) = [launch for launch in plan.launches if launch.flops]
    assert (product.file, product.line, product.flops) == (__file__, line, 2 * 10 * 20 * 30)
    assert product.bytes == 4 * (10 * 30 + 20 * 30 + 10 * 20)
    (row,) = [row for row in plan.explain().splitlines()[1:] if "12.0 kFLOP" in row]
    for part in (product.name, product.route, "4.3 KiB", f"{Path(__file__).name}:{line}"):
        assert part and part in row
    assert "cl.matmul_nt(a, b)" in row and f"why: {product.reason}" in plan.explain()


def test_a_notebook_cell_is_not_named_by_its_hash(engine):
    function = eval(compile("lambda: cl.ones(2)", "/tmp/ipykernel_12/3751843628.py", "eval"))
    assert engine.capture(function).explain().splitlines()[3].endswith("  cell:1")


def test_the_graph_has_the_edges_of_the_schedule(diamond):
    assert edges_of(diamond) == {("0", "1"), ("0", "2"), ("1", "3"), ("2", "3")}
    assert [box[0] for box in boxes_of(diamond)] == [f"{n}  touch" for n in range(4)]
    assert diamond.explain().splitlines()[-1].split()[:3] == ["3", "touch", "1,2"]


def test_a_loop_is_shown_with_its_body_and_timed_as_one(engine, no_resident_loops):
    x = cl.asarray(1.0)
    plan = engine.capture(
        lambda: cl.while_loop(lambda x: x < 100, lambda x: (x * 2,), (x,), max_steps=20)
    )
    profile = plan.profile()
    (loop,) = [str(n) for n, launch in enumerate(profile) if launch.name == "while_loop"]
    assert (float(plan.outputs[0][0]), int(plan.outputs[1])) == (128, 7)
    assert (loop, f"{loop}.0") in edges_of(plan) and f"cluster_{loop}" in plan.to_dot()
    assert f"\n{loop}.0 " in plan.explain()
    assert len(boxes_of(plan)) == len(plan.launches) + 1


@pytest.mark.parametrize("chains", [1, 7, 1500])
def test_the_picture_of_a_large_plan_stays_small_and_counts_every_launch(chains):
    with cl.Engine("cpu") as engine:
        source, targets = cl.empty(1), [cl.empty(1) for _ in range(chains)]
        plan = engine.capture(lambda: [touch(source, targets[n % chains]) for n in range(3000)])
    picture = ElementTree.fromstring(plan.to_svg())
    assert int(picture.get("width")) < 1200 and int(picture.get("height")) < 2000
    folded = [re.fullmatch(r"([\d,]+) more launches", box[0]) for box in boxes_of(plan)]
    assert sum(int(match[1].replace(",", "")) if match else 1 for match in folded) == 3000
    assert plan.explain().count("touch  ") == plan.to_dot().count("label=") == 3000


def test_a_plan_whose_work_is_all_dead_can_be_shown(engine):
    x = cl.ones(2)
    plan = engine.capture(lambda: [x + 1, None][1])
    assert plan.explain().startswith("0 launches") and not boxes_of(plan) and not edges_of(plan)
    assert len(profile := plan.profile()) == 0 and str(profile).startswith("0.0 us")


def test_profile_runs_what_is_pending_and_then_the_plan_once(engine):
    x = cl.asarray([1.0])
    plan = engine.capture(lambda: x.__imul__(2) + 0.5)
    x += 10
    for expected in (22.5, 44.5):
        assert [entry.name for entry in plan.profile()] == [k.name for k in plan.launches]
        assert_same(plan.outputs, [expected])
    engine.submit(plan)
    assert_same(x, [88])


def test_profile_gives_each_launch_its_own_time(engine, tmp_path):
    counter = cl.asarray(np.int32(0))
    plan = engine.capture(lambda: [count_slowly(counter, seconds) for seconds in (0, 0.03, 0.01)])
    first, second, third = profile = plan.profile()
    assert first.elapsed_ms >= 0 and second.elapsed_ms > 29 and third.elapsed_ms > 9
    assert profile.total_ms == pytest.approx(third.start_ms + third.elapsed_ms)
    assert f"{second.elapsed_ms * 1e3:,.1f}" in str(profile).splitlines()[-2]

    profile.to_chrome_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [(event["name"], event["ts"], event["dur"]) for event in events if event["ph"] == "X"]
    assert spans == [("slow_count", x.start_ms * 1e3, x.elapsed_ms * 1e3) for x in profile]
    assert profile.to_csv(tmp_path / "times.csv") == (tmp_path / "times.csv").read_text()
    rows = csv.DictReader(profile.to_csv().splitlines())
    assert [float(row["elapsed_ms"]) for row in rows] == [x.elapsed_ms for x in profile]


def test_profile_reports_a_bad_index(engine):
    x, index = cl.ones(3), cl.asarray(7)
    plan = engine.capture(lambda: x[index])
    with raises(cl.OutOfRangeError, 7):
        plan.profile()
    assert_works(engine)


def test_profile_needs_an_open_plan_outside_a_capture(engine, diamond):
    with raises(cl.StateError, "capture"):
        engine.capture(diamond.profile)
    shown = diamond.explain()
    diamond.close()
    with raises(cl.StateError, "plan is closed"):
        diamond.profile()
    engine.close()
    with raises(cl.StateError, "engine is closed"):
        diamond.profile()
    assert diamond.explain() == shown


@pytest.mark.parametrize(
    "file",
    ['=<img src=x>&amp;"\\', '@a", "b\\"];', " +1\n\r\x1b[2J\x01\udcff", "-é\u202e"],
    ids=ascii,
)
def test_the_names_of_files_stay_text(file):
    with cl.Engine("cpu") as engine:
        plan = engine.capture(eval(compile("lambda: cl.ones(2)", file, "eval")))
        profile = plan.profile()
    spelled = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in file)
    for table in (plan.explain(), str(profile)):
        assert table.splitlines()[3].endswith(f"{spelled}:1")
    assert len(str(profile).splitlines()) == 4
    assert plan.explain().splitlines()[5:] == [f"     stores {spelled}:1: it is still held"]

    page = ElementTree.fromstring(plan._repr_html_())
    tags = {element.tag.removeprefix(SVG) for element in page.iter()}
    assert tags == {"div", "svg", "g", "rect", "text", "title"}
    assert page.find(f".//{SVG}title").text.endswith(f"stores {spelled}:1: it is still held")

    (label,) = re.findall(r'(?m)^  "0" \[label="((?:[^"\\]|\\.)*)"\];$', plan.to_dot())
    assert re.sub(r'\\(["\\])', r"\1", label).replace("&amp;", "&").endswith(f"{spelled}:1\\l")

    (row,) = csv.DictReader(profile.to_csv().splitlines())
    assert row["file"] == f"'{spelled}"
    assert json.loads(profile.to_chrome_trace())["traceEvents"][1]["args"]["file"] == file


class Profiler(list):
    """Stands in for the NVTX domain of an attached profiler."""

    get_event_attributes = str
    push_range = list.append

    def pop_range(self):
        self.append("end")


def test_an_attached_profiler_gets_balanced_ranges(device, monkeypatch):
    profiler = Profiler()
    monkeypatch.setattr(nvtx_ranges, "listening_domain", lambda: profiler)
    with cl.Engine(device) as engine:
        plan = engine.capture(lambda: cl.ones(2))
        engine.wait(engine.submit(plan))
        with raises(cl.ArgumentError):
            engine.submit(plan, repeat=-1)
        assert profiler[::2] == ["capture", "submit", "wait", "submit"]
        assert_same(plan.outputs + 1, [2, 2])
    assert "implicit submit" in profiler and set(profiler[1::2]) == {"end"}


def test_without_a_profiler_nothing_is_wrapped():
    pytest.importorskip("nvtx")
    with cl.Engine("cpu") as engine:
        assert engine.submit.__func__ is cl.Engine.submit


def test_a_launch_in_a_loop_shows_its_own_line(engine, no_resident_loops):
    def body(x):
        return (x @ x,)

    x = cl.eye(4)
    plan = engine.capture(lambda: cl.while_loop(cl.any, body, (x,), max_steps=2))
    (product,) = [launch for launch in plan.launches if launch.route]
    assert product.source.endswith("return (x @ x,)")
