"""A dump's page works in a browser, from a file and with nothing else."""

import os
import runpy
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.keys import Keys

import anfjit
from anfjit.ir import FuncGraph, prim
from anfjit.ir.errors import PipelineError
from anfjit.pipeline import Pipeline

pytestmark = pytest.mark.slow  # they need a browser


def softmax(x):
    top = x.max(axis=-1, keepdims=True)
    shifted = np.exp(x - top)
    return shifted / shifted.sum(axis=-1, keepdims=True)


def helper(v):
    w = np.tanh(v) * 3
    return w + 1


def smooth(x, out):
    acc = np.float64(0)
    for i in range(len(x)):
        v = helper(x[i])
        if v > 1:
            out[i] = v
        else:
            out[i] = -v
        acc = 0.9 * acc + 0.1 * v
    out *= 2
    first = out[0]
    return acc + first


@pytest.fixture(scope="module")
def browser():
    is_firefox = os.environ.get("ANFJIT_TEST_BROWSER") == "firefox"
    if not (driver := shutil.which("geckodriver" if is_firefox else "chromedriver")):
        stop = pytest.fail if os.environ.get("ANFJIT_TEST_NO_SKIPS") or is_firefox else pytest.skip
        stop("needs Debian's chromium and chromium-driver, or Firefox and geckodriver")
    options = webdriver.FirefoxOptions() if is_firefox else webdriver.ChromeOptions()
    options.add_argument("--headless")
    if is_firefox:
        opened = webdriver.Firefox(options, webdriver.FirefoxService(driver))
    else:
        for flag in ("no-sandbox", "disable-dev-shm-usage", "host-resolver-rules=MAP * ~NOTFOUND"):
            options.add_argument(f"--{flag}")
        options.add_argument("--window-size=1280,860")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        opened = webdriver.Chrome(options, webdriver.ChromeService(driver))
    with opened:
        opened.set_window_size(1280, 860)  # which leaves about 720 for the page
        yield opened


class Viewer:
    def __init__(self, browser, folder):
        [page] = folder.glob("*/index.html")
        self.browser = browser
        browser.get("about:blank")
        browser.get(page.as_uri())

    def all(self, selector):
        self.browser.execute_async_script("requestAnimationFrame(arguments[0])")
        return self.browser.find_elements("css selector", selector)

    def _each(self, selector, what):
        self.all("body")
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {what})"
        return self.browser.execute_script(script, selector)

    def texts(self, selector):
        return self._each(selector, "e.textContent")

    def _position(self, selector, text):
        return next(i for i, own in enumerate(self.texts(selector)) if text in own)

    def bounds(self, selector, text=""):
        every = self._each(
            selector, "(e.querySelector(':scope > rect') ?? e).getBoundingClientRect().toJSON()"
        )
        return SimpleNamespace(**every[self._position(selector, text)])

    def click(self, selector, text=""):
        self.all(selector)[self._position(selector, text)].click()

    def on(self, pane, action, *arguments):
        self.browser.execute_script(f"document.getElementById('{pane}').{action}", *arguments)

    def click_source(self, text):
        for top in range(0, 2000, 90):
            self.on("source", f"scrollTop = {top}")
            self.all("body")
            if text in "".join(self.texts("#source .row")[:-2]):
                break
        self.point_at("#source .row", text)

    def point_at(self, selector, text):
        at = self.bounds(selector, text)
        self.drag((at.left + 60, at.top + 9), (0, 0))

    def marked_lines(self):
        found = []
        for _ in range(int(self.texts("#count")[0].split()[0])):
            self.press("n")
            found += self.texts("#text .chosen")
        return found

    def drag(self, start, by):
        actions = ActionBuilder(self.browser, duration=0)
        actions.pointer_action.move_to_location(*start).pointer_down().move_by(*by).pointer_up()
        actions.perform()

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def search(self, *keys):
        self.all("#search")[0].send_keys(*keys)

    @property
    def stage(self):
        return self.texts("#stage-name")[0]


@pytest.fixture
def view(browser, tmp_path):
    yield lambda folder=tmp_path: Viewer(browser, folder)
    assert browser.name == "firefox" or browser.get_log("browser") == []


@pytest.fixture(scope="module")
def smoothed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smooth")
    anfjit.jit(smooth, dump=folder).compile(np.ones(900), np.ones(900))
    return folder


def is_within(inner, outer):
    across = outer.left <= inner.left and inner.right <= outer.right
    return across and outer.top <= inner.top and inner.bottom <= outer.bottom


def test_a_click_leads_from_a_node_to_its_line_and_down_to_the_assembly(view, tmp_path):
    anfjit.jit(softmax, dump=tmp_path).compile(np.ones((64, 256), np.float32))
    page = view()
    stages = page.texts("nav button")
    assert all(any(s.startswith(name) and " ms" in s for s in stages) for name in ("cse", "parse"))
    page.point_at(".box", "= exp")
    assert page.texts("#source .marked") == ["    shifted = np.exp(x - top)"]
    assert "= exp(" in page.texts("#text .chosen")[0]
    page.click_source("top = x.max")
    assert any("reduce" in text for text in page.texts("#graph .marked"))
    assert any("prim.maximum" in text for text in page.texts("#text .marked"))
    page.click("nav button", "assembly")
    assert page.texts("#text .marked")
    page.search("divps" if os.uname().machine == "x86_64" else "fdiv")
    assert "return shifted / " in page.texts("#source .marked")[0]


def test_only_the_loop_itself_is_titled_as_the_while_statement(view, tmp_path):
    def halved(n):
        while n > 1:
            n //= 2
        return n

    anfjit.jit(halved, "vm", dump=tmp_path).compile(9)
    assert view().texts("#graph text.title").count("while n > 1") == 1


def test_frames_nest_in_the_order_in_which_they_run_and_fold(view, smoothed):
    page = view(smoothed)
    page.click("#fit")
    loop, call, branch = (
        page.bounds(".frame", x) for x in ("for i in range", "helper,", "if v > 1")
    )
    acc, after = page.bounds(".box", "multiply(0.9"), page.bounds(".box", "%first")
    assert all(is_within(own, loop) for own in (call, branch, acc))
    assert call.bottom < branch.top and branch.bottom < acc.top and loop.bottom < after.top
    assert is_within(page.bounds(".box", "negative"), branch)
    assert "thenelse" in next(text for text in page.texts(".frame") if "if v > 1" in text)
    page.drag((loop.left + 4, loop.top + 4), (0, 0))
    assert "for i in" in page.texts(".folded")[0] and "negative" not in str(page.texts(".box"))


def test_effect_edges_come_with_auto_monad_and_a_read_stands_below_its_write(view, smoothed):
    page = view(smoothed)
    for stage, has_edges in (("abstract_specialize", False), ("auto_monad", True)):
        page.click("nav button", stage)
        page.click_source("first = out[0]")
        assert bool(page.all("path.effect")) == has_edges
    assert page.bounds(".box", "out *= 2").bottom < page.bounds(".box", "%first").top


def test_the_difference_follows_nodes_and_an_action_is_compared_as_a_whole(view, tmp_path):
    def norms(d, e):
        n1 = np.sqrt(d * d)
        n2 = np.sqrt(d * d)
        n3 = np.sqrt(e * e)
        return n1 + n2 + n3

    anfjit.jit(norms, dump=tmp_path).compile(np.ones(90), np.ones(90))
    page = view()
    page.click("#diff")
    assert (page.stage, page.texts("#against")) == ("optimize", ["Difference from auto_monad"])
    assert page.texts("#summary")[0].startswith("+0 \N{MINUS SIGN}2")
    page.click("nav button", "cse")
    assert page.texts("#summary") == ["+0 \N{MINUS SIGN}2 ~1"]
    for pane in ("#text", "#graph"):
        product, root = page.texts(f"{pane} .removed")
        assert "multiply(%d, %d)" in product and "%n2" in root
        assert "add(%n1, %n1)" in page.texts(f"{pane} .changed")[0]


def test_a_line_in_a_loop_marks_its_loop_ir_and_its_instructions(view, smoothed):
    page = view(smoothed)
    page.click_source("acc = 0.9")
    for stage, word in (("vectorize", "0.9"), ("assembly", "mul")):
        page.click("nav button", stage)
        assert any(word in text for text in page.texts("#text .marked"))


def test_two_files_of_one_name_keep_their_own_loops(view, tmp_path):
    functions = []
    for folder, operation in (("a", "sin"), ("b", "cos")):
        (file := tmp_path / folder / "layers.py").parent.mkdir()
        file.write_text(
            f"import math\ndef f(x):\n    for i in range(1, len(x)):  # {folder}\n"
            f"        x[i] = math.{operation}(x[i - 1])\n"
        )
        functions.append(runpy.run_path(file)["f"])
    first, second = functions
    anfjit.jit(lambda x: (first(x), second(x)), dump=tmp_path).compile(np.ones(900))
    page = view()
    page.click("nav button", "lower")
    for folder, own, other in (("a", "sin", "cos"), ("b", "cos", "sin")):
        page.click_source(f"math.{own}")
        marked = str(page.marked_lines())
        assert own in marked and other not in marked
        assert os.path.join(folder, "layers.py") in page.texts("#source .file")


def test_the_address_holds_the_stage_and_the_node(view, smoothed, browser):
    page = view(smoothed)
    page.click("nav button", "cse")
    page.point_at(".box", "tanh")
    chosen, address = page.texts("#text .chosen"), browser.current_url
    for go in (browser.refresh, lambda: (browser.get("about:blank"), browser.get(address))):
        go()
        assert (page.stage, page.texts("#text .chosen")) == ("cse", chosen)
    page.click("nav button", "parse")
    browser.back()
    assert (page.stage, page.texts("#text .chosen")) == ("cse", chosen)
    assert "np.tanh" in page.texts("#source .marked")[0]


def test_a_search_does_not_take_the_mark_back(view, smoothed):
    page = view(smoothed)
    page.search("tanh")
    page.click_source("first = out[0]")
    page.click("nav button", "dce")
    assert "first = out[0]" in page.texts("#source .marked")[0]


def test_panes_resize_and_the_graph_fits_pans_and_zooms_about_the_pointer(view, smoothed):
    page = view(smoothed)
    before, bar = page.bounds("#graph"), page.bounds("#bar-picture")
    page.drag((bar.left + 2, bar.top + 100), (150, 0))
    assert page.bounds("#graph").width == pytest.approx(before.width + 150, abs=2)
    page.click("#fit")
    assert is_within(page.bounds(".frame.function"), page.bounds("#graph"))
    box = page.bounds(".box", "tanh")
    page.drag((before.left + 20, before.top + 200), (40, 30))
    moved = page.bounds(".box", "tanh")
    assert (moved.left - box.left, moved.top - box.top) == pytest.approx((40, 30), abs=1)
    turn = "dispatchEvent(new WheelEvent('wheel', arguments[0]))"
    pointer = {"clientX": round(moved.left), "clientY": round(moved.top)}
    page.on("graph", turn, {"deltaY": -50, "ctrlKey": True, **pointer})
    zoomed = page.bounds(".box", "tanh")
    assert zoomed.width > 1.2 * moved.width
    assert (zoomed.left, zoomed.top) == pytest.approx((moved.left, moved.top), abs=1)


def test_the_marks_of_a_gradient_are_counted_and_the_backward_ones_say_so(view, tmp_path):
    def loss(x):
        h = np.sin(x * x)
        return h.sum()

    anfjit.jit(anfjit.grad(loss), dump=tmp_path).compile(np.ones(90))
    page = view()
    page.click_source("h = np.sin")
    count = len(page.all("#text .marked"))
    assert count > 2 and page.texts("#count") == [f"{count} marked"]
    page.click("#next")
    page.click("#previous")
    assert page.texts("#count") == [f"{count} of {count}"]
    assert "backward" in page.texts("#graph .box.chosen .detail")[0]


def test_arrows_move_through_stages_lines_and_nodes(view, smoothed):
    page = view(smoothed)
    page.press(Keys.LEFT, Keys.LEFT, Keys.RIGHT)
    assert page.stage == "auto_monad"
    page.press(Keys.DOWN, Keys.DOWN)
    assert "for_range" in page.texts("#text .chosen")[0]
    page.on("graph", "focus()")
    page.press(Keys.DOWN)
    assert "load" in page.texts("#graph .box.chosen")[0]
    page.press(Keys.UP, Keys.ENTER)
    assert "for i in" in page.texts(".folded.chosen")[0]
    page.on("source", "focus()")
    page.press(Keys.DOWN)
    assert "v = helper" in page.texts("#source .marked")[0]


def test_a_profile_shows_as_heat_and_opens_on_its_slowest_line(view, tmp_path):
    def grows(signal):
        history = np.zeros(0)
        for value in signal:
            history = np.append(history, value)
        return history

    profile = anfjit.jit(grows, dump=tmp_path).profile(np.ones(20_000))
    page = view()
    [row] = page.all("#source .marked")
    assert profile.lines[0].text in row.text and row.get_attribute("data-share").endswith("%")
    page.click_source("np.append")
    assert page.all("#graph .marked .heat") and "allocates" in page.texts("#notes")[0]


def test_a_refusal_marks_its_line_and_shows_no_traceback(view, tmp_path):
    with pytest.raises(anfjit.CompileError):
        anfjit.jit(lambda x: np.loadtxt(x), strict=True, dump=tmp_path)(1)
    page = view()
    assert "np.loadtxt(x)" in page.texts("#source .marked")[0]
    assert "cannot compile" in page.texts("#text")[0] and 'File "' not in page.texts("#text")[0]


def test_a_failure_is_shown_and_the_users_text_stays_text(view, tmp_path):
    def fails(resource):
        raise ValueError("</script><img src=x>{{script}}")

    with pytest.raises(PipelineError):
        pipeline = Pipeline.load("vm").insert(fails, after="optimize")
        anfjit.jit(lambda x: (x, "<b>"), pipeline, dump=tmp_path)(1)
    page = view()
    assert page.stage == "fails failed"
    assert "</script><img src=x>{{script}}" in page.texts("#text .row")[0]
    page.click("nav button", "parse")
    assert any("'<b>'" in text for text in page.texts("#text .row")) and not page.all("img, b")


def test_five_thousand_nodes_are_searched_and_compared_but_few_are_drawn(view, tmp_path):
    graph = FuncGraph("long")
    value = x = graph.add_parameter("x")
    for i in range(5000):
        value = graph.new_cnode(prim.hypot if i % 2499 == 2498 else prim.subtract, value, x)
    graph.set_output(value)
    pipeline = Pipeline.load("vm").remove("inference_opt_prepare").until("abstract_specialize")
    anfjit.jit(graph, pipeline, dump=tmp_path).compile(np.ones(3))
    page = view()
    page.click("nav button", "abstract_specialize")
    page.click("#diff")
    page.search("hypot", Keys.ENTER)
    assert page.texts("#matches") == ["2 of 2"]
    assert page.texts("#graph .box.chosen text") == ["%4998 = hypot", "f64[3]"]
    assert len(page.all("body *")) < 600
