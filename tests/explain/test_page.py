"""The page, in real browsers. Only these tests need Playwright."""

import importlib.util
import json
import re
import subprocess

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
    if (parseFloat(getComputedStyle(step.querySelector("math")).fontSize) < 20) fault("not large");
    const node = box(nodeOf(step)), view = box(graph);
    if (node.left < view.left || node.right > view.right || node.top < view.top
        || node.bottom > view.bottom) fault("the node is out of sight");
    if (12 * box(svg).width / svg.viewBox.baseVal.width < 12) fault("small text in the graph");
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

    def open_page(derivation):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.html"
        derivation.html(path)
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert events == []


def test_values_are_whole_or_visibly_cut(program):
    program("dot")
    for shape, cells, dots in [
        ((3, 3), 9, ""),
        ((4, 2), 8, ""),
        ((9, 2), 12, "⋮"),
        ((2, 9), 8, "⋯"),
    ]:
        table = re.search("<table>.*?</table>", explain(leaf(normal(*shape)).sum()).html())[0]
        assert table.count("<td>") == cells and set(re.findall("[⋮⋯]", table)) == set(dots)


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
    assert page.inner_text("#status") == "Forward 2 of 4"
    for expected in ("Backward 4 of 7", "Forward 2 of 4"):
        page.click("li.current .link")
        page.wait_for_selector(f"#status:text-is('{expected}')")
    before = page.locator("svg").bounding_box()["width"]
    page.click("#zoom-in")
    assert page.locator("svg").bounding_box()["width"] > 1.2 * before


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
