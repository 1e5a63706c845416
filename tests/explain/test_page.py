"""The page, in real browsers. Only these tests need Playwright."""

import importlib.util
import json
import re
import subprocess

import numpy as np
import pytest

from autograd import explain
from tests.conftest import need
from tests.explain import examples
from tests.explain.helpers import AWKWARD, awkward_loss, leaf, network, normal

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
SIZES = [(1280, 720), (390, 720)]
LARGE = {
    "attention": examples.attention,
    "index": lambda: examples.batch_norm(style="index"),
    "six layers": lambda: examples.mlp(6),
    "three layers": examples.mlp,
    "rnn": examples.rnn,
}
# Visits each step, and lists what is cut off, too small or out of sight.
FIND_FAULTS = """() => {
  const faults = new Set(), pane = byId("steps"), box = element => element.getBoundingClientRect();
  byId("show-all").checked = true;
  steps.forEach((step, i) => {
    show(i);
    const fault = words => faults.add(`step ${i + 1}: ${words}`);
    for (const element of [document.documentElement, pane, ...all(".formula, .numbers", step)])
      if (element.scrollWidth > element.clientWidth + 1) fault(`${element.className} overflows`);
    for (const element of all("mi, mn, mo, td, p", step)) {
      if (parseFloat(getComputedStyle(element).fontSize) < 12) fault("small text");
      if (box(element).right > box(pane).left + pane.clientWidth) fault("cut off");
    }
    const least = isExercise ? 18 : 20;
    if (parseFloat(getComputedStyle(step.querySelector("math")).fontSize) < least) fault("small");
    const node = box(nodeOf(step)), view = box(graph);
    if (node.left < view.left || node.right > view.right || node.top < view.top
        || node.bottom > view.bottom) fault("the node is out of sight");
    if (i && box(svg).width < svg.viewBox.baseVal.width) fault("small text in the graph");
    for (const button of all("button").map(box)) {
      if (Math.min(button.width, button.height) < 44) fault("a small button");
      if (button.right > view.left && button.bottom > view.top) fault("a button covers the graph");
    }
    if (box(step).top < box(pane).top - 1 || box(step).top > innerHeight) fault("out of sight");
    if (box(byId("next")).top !== box(byId("previous")).top) fault("the buttons are apart");
  });
  return [...faults];
}"""


@pytest.fixture(scope="module")
def chromium(program):
    program("dot")
    need(importlib.util.find_spec("playwright"), "Playwright")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program("chromium"),
            args=FLAGS,
            ignore_default_args=["--hide-scrollbars"],
        )


@pytest.fixture
def visit(chromium, tmp_path):
    page, events = chromium.new_page(offline=True), []
    page.on("request", lambda request: request.url.startswith("file:") or events.append(request))
    for kind in ("pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))

    def open_page(derivation, size=SIZES[0], **options):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        derivation.html(path, **options)
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert events == []


@pytest.mark.slow
def test_values_are_whole_or_visibly_cut(visit):
    for shape, size, numbers, dots in [
        ((3, 5), SIZES[0], 15, ""),
        ((9, 2), SIZES[0], 18, ""),
        ((2, 2, 3), SIZES[0], 12, ""),
        ((100, 2), SIZES[0], 10, "⋮"),
        ((2, 12), SIZES[1], None, "⋯"),
    ]:
        text = visit(explain(leaf(normal(*shape)).sum()), size).inner_text("li.given .numbers")
        assert set(re.findall("[⋮⋯]", text)) == set(dots) and numbers in (None, text.count("."))
    for size in SIZES:
        sheet = explain(leaf(normal(3, 8)).sum()).exercise()
        assert visit(sheet, size).inner_text("li.given .numbers").count(".") == 24


@pytest.mark.slow
def test_stepping(visit):
    page = visit(explain(network()))

    def now():
        return page.inner_text("#status"), page.locator(".node.current text").first.text_content()

    assert now() == ("Forward 1 of 4", "a = W0 x + b0") and page.is_disabled("#previous")
    page.click("#next")
    assert now() == ("Forward 2 of 4", "h = σ(a)")
    for key in ["ArrowRight", "PageDown", "Space", "Space", "ArrowLeft"]:
        page.keyboard.press(key)
    assert now() == ("Backward 1 of 7", "s = W1 h + b1") and page.url.endswith("#5")
    assert page.locator("li.current .numbers").is_visible()
    assert page.locator(".edge.current path").get_attribute("stroke") == "#b3400b"
    page.reload()
    assert now()[0] == "Backward 1 of 7"
    page.keyboard.press("End")
    assert page.is_disabled("#next")
    page.keyboard.press("Home")
    assert now()[0] == "Forward 1 of 4"


@pytest.mark.slow
def test_later_steps_are_hidden_until_asked_for(visit):
    page = visit(explain(network()))
    later, gradient = page.locator("li.backward .right math").first, 'text[fill="#b3400b"]'
    assert "h = ?" in page.text_content("#graph") and "σ" not in page.text_content("#graph")
    assert not later.is_visible() and not page.locator(gradient).first.is_visible()
    page.check("#show-all")
    assert "h = σ(a)" in page.text_content("#graph")
    assert later.is_visible() and page.locator(gradient).first.is_visible()


@pytest.mark.slow
def test_the_graph_leads_to_the_steps(visit):
    page = visit(explain(network()))
    node = page.locator(".node", has_text="h = ?")
    assert node.locator("a").get_attribute("xlink:title") == "h"
    assert page.locator("svg title").count() == 0
    node.click()
    assert page.inner_text("#status") == "Backward 4 of 7"
    for expected in ("Forward 2 of 4", "Backward 4 of 7"):
        page.click("li.current .link")
        page.wait_for_selector(f"#status:text-is('{expected}')")
    before = page.locator("svg").bounding_box()["width"]
    page.click("#zoom-in")
    assert page.locator("svg").bounding_box()["width"] > 1.2 * before
    page.click("#fit")
    assert page.evaluate("graph.scrollWidth + graph.scrollHeight") == page.evaluate(
        "graph.clientWidth + graph.clientHeight"
    )


@pytest.mark.slow
def test_a_drag_and_a_double_click_do_not_lose_the_step(visit):
    page = visit(examples.mlp(6))
    page.click("#next")
    box = page.locator(".node.current").bounding_box()
    page.mouse.move(box["x"] + 30, box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 30, box["y"] - 40, steps=5)
    page.mouse.up()
    assert page.locator(".node.current").bounding_box()["y"] < box["y"] - 50
    assert page.url.endswith("#2")
    for line in (6, 3, 9):
        page.locator("li.forward").nth(line).dblclick(delay=30)
        assert page.url.endswith(f"#{line + 1}")


@pytest.mark.slow
def test_a_long_formula_breaks_outside_its_short_brackets(visit):
    page = visit(examples.mlp(2, style="index"), SIZES[1])
    broken = """() => steps.flatMap((step, i) => {
      show(i);
      return all(".right .term", step).filter(term => {
        const boxes = all("math", term).map(boxOf);
        return boxes.some(a => boxes.some(b => a.top >= b.bottom));
      }).map(term => term.textContent);
    })"""
    found = page.evaluate(broken)
    assert found and min(map(len, found)) > 20
    assert all(text.count("[") == text.count("]") for text in found)


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
def test_a_page_that_marks_numbers(visit, size):
    w, x = leaf([0.5, -1.0, 2.0]), np.array([1.0, 0.001, 1.0])
    z = w @ x
    page = visit(explain(z**3 / 3).exercise(), size, self_check=True)
    assert "6.24" not in page.inner_text("body") + page.text_content("#graph")
    z_line, w_line = page.locator("li.backward").all()

    def verdict(line, *numbers):
        for box, number in zip(line.locator("input").all(), numbers, strict=True):
            box.fill(number)
            box.press("Enter")
        return line.locator("output").inner_text()

    for right in ("6.245", " 6.2", "6,25", "62.45e-1", "6245 / 1000"):
        assert verdict(z_line, right) == "✓ Right"
    for wrong in ("6", "6.3", "−6.245", "0", "0.0", "6.245x", "1/0", "<b>"):
        assert verdict(z_line, wrong).startswith("✗ Wrong")
    assert verdict(z_line, "") == ""
    assert verdict(w_line, "6.2", "0", "6.2") == "✓ Right"
    assert verdict(w_line, "6.245", "0", "6.245") == "✗ Wrong in 1 of 3 entries"
    before = page.url
    for key in ("ArrowLeft", "Home", "Space"):
        page.keyboard.press(key)
    assert page.url == before and page.evaluate(FIND_FAULTS) == []
    assert visit(explain(z**3).exercise()).locator("td input").count() == 0
    assert visit(explain(z**3), self_check=True).locator("td input").count() == 4


@pytest.mark.slow
@pytest.mark.parametrize("size", SIZES)
def test_the_first_view_shows_the_inputs(visit, size):
    in_sight = """sourcesOf(steps[0]).map(boxOf).every(box => {
      const view = boxOf(graph);
      return box.left >= view.left && box.right <= view.right
          && box.top >= view.top && box.bottom <= view.bottom;
    })"""
    for d in (explain(network()), examples.mlp(6)):
        assert visit(d, size).evaluate(in_sight)


@pytest.mark.slow
def test_odd_pages(visit):
    assert "no steps" in visit(explain(leaf(1.0))).inner_text("#status")
    assert AWKWARD[0] in visit(explain(awkward_loss())).text_content("#graph")
    assert visit(explain(network()).exercise()).evaluate(FIND_FAULTS) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", LARGE)
def test_everything_fits_in_chromium(name, visit):
    page = visit(LARGE[name]())
    for width, height in SIZES:
        page.set_viewport_size({"width": width, "height": height})
        page.reload()
        assert page.evaluate(FIND_FAULTS) == []


@pytest.mark.slow
def test_everything_fits_in_firefox(program, tmp_path):
    """Playwright cannot drive Debian's Firefox. So the pages test themselves, and print."""
    program("dot")
    frames = []
    for i, (name, make) in enumerate(LARGE.items()):
        report = (
            f"dump(`\\nFAULTS ${{JSON.stringify([{name!r}, innerWidth, ({FIND_FAULTS})()])}}\\n`)"
        )
        (tmp_path / f"{i}.html").write_text(f"{make().html()}<script>{report}</script>", "utf-8")
        frames += [f'<iframe src="{i}.html" width={w} height={h}></iframe>' for w, h in SIZES]
    (tmp_path / "all.html").write_text("".join(frames))
    settings = {
        "browser.dom.window.dump.enabled": True,
        "widget.gtk.overlay-scrollbars.enabled": False,
        "network.dns.disabled": True,  # the pages are files, so nothing needs the network
    }
    lines = [f"user_pref({json.dumps(key)}, {json.dumps(x)});" for key, x in settings.items()]
    (tmp_path / "user.js").write_text("\n".join(lines))
    command = [program("firefox-esr"), "--headless", "--profile", tmp_path, "--screenshot"]
    command += [tmp_path / "all.png", (tmp_path / "all.html").as_uri()]
    printed = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
    found = [json.loads(row) for row in re.findall("^FAULTS (.*)", printed, re.MULTILINE)]
    assert sorted(found) == sorted([name, width, []] for name in LARGE for width, _ in SIZES)


@pytest.mark.parametrize(("form", "name"), [("draw", "g.dot"), ("html", "g.html")])
def test_a_failed_write_leaves_the_older_file(form, name, program, tmp_path):
    program("dot")
    resource = pytest.importorskip("resource")
    save, path = getattr(explain(network()), form), tmp_path / name
    save(path)
    older, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))  # as on a full disk
    try:
        with pytest.raises(OSError, match=f"cannot write .*{name}"):
            save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == older and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("style", ["matrix", "index"])
def test_forward_arrows_agree_with_the_formula(style):
    source = examples.batch_norm(style=style).draw().source
    arrows = re.findall(r'-> \w+ \[(.*)tooltip="(.*?)"', source)
    assert {tip for _, tip in arrows if tip.endswith("→ x̂")} == {"u → x̂", "σ → x̂", "out → x̂"}
    assert [tip for look, tip in arrows if "dashed" in look and tip.endswith("→ x")] == ["x̂ → x"]


@pytest.mark.slow
@pytest.mark.parametrize("make", [lambda: examples.mlp(5), examples.rnn], ids=["layers", "time"])
def test_the_page_steps_through_a_handout(visit, make):
    handout = make().handout()
    for size in SIZES:
        assert visit(handout, size).evaluate(FIND_FAULTS) == []
    page = visit(handout.exercise())
    page.keyboard.press("End")
    assert page.inner_text("#status").startswith("Backward") and page.locator("li").count() < 20
