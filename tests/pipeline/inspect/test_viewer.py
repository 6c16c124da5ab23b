"""A dump's page works in Chromium, from a file and with nothing else."""

import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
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


@pytest.fixture(scope="module")
def browser():
    if not (driver := shutil.which("chromedriver")):
        stop = pytest.fail if os.environ.get("ANFJIT_TEST_NO_SKIPS") else pytest.skip
        stop("needs Debian's chromium and chromium-driver")
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-dev-shm-usage", "window-size=1400,900"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


class Viewer:
    def __init__(self, browser, folder):
        [page] = folder.glob("*/index.html")
        self.browser = browser
        browser.get(page.as_uri())

    def all(self, selector):
        self.browser.execute_async_script("requestAnimationFrame(arguments[0])")
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        self.all("body")
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def click(self, selector, text=""):
        position = next(i for i, own in enumerate(self.texts(selector)) if text in own)
        self.all(selector)[position].click()

    def search(self, *keys):
        self.all("#search")[0].send_keys(*keys)


@pytest.fixture
def view(browser, tmp_path):
    yield lambda: Viewer(browser, tmp_path)
    assert browser.get_log("browser") == []


def test_a_click_leads_from_a_node_to_its_line_and_down_to_the_assembly(view, tmp_path):
    anfjit.jit(softmax, dump=tmp_path).compile(np.ones((64, 256), np.float32))
    page = view()
    stages = page.texts("nav button")
    assert all(any(s.startswith(name) and " ms" in s for s in stages) for name in ("cse", "parse"))
    page.click("#graph .box", " exp")
    assert page.texts("#source .marked") == ["    shifted = np.exp(x - top)"]
    assert "= exp(" in page.texts("#text .chosen")[0]
    page.click("#source .row", "top = x.max")
    assert any("reduce" in text for text in page.texts("#graph .marked"))
    assert any("prim.maximum" in text for text in page.texts("#text .marked"))
    page.click("nav button", "assembly")
    assert page.texts("#text .marked")
    page.search("divps" if os.uname().machine == "x86_64" else "fdiv")
    assert "return shifted / " in page.texts("#source .marked")[0]


def test_a_stage_is_compared_with_the_one_before(view, tmp_path):
    anfjit.jit(lambda x: -x + np.exp(x) * np.exp(x), "vm", dump=tmp_path).compile(np.ones(3))
    page = view()
    page.click("nav button", "cse")
    page.click("#diff")
    assert page.texts("#summary") == ["+0 \N{MINUS SIGN}1"]
    assert "exp(" in page.texts("#text .removed")[0]


def test_a_failure_is_shown_and_the_users_text_stays_text(view, tmp_path):
    def fails(resource):
        raise ValueError("</script><img src=x>{{script}}")

    with pytest.raises(PipelineError):
        pipeline = Pipeline.load("vm").insert(fails, after="optimize")
        anfjit.jit(lambda x: (x, "<b>"), pipeline, dump=tmp_path)(1)
    page = view()
    assert page.texts("#stage-name") == ["fails failed"]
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
    assert page.texts("#graph .box.chosen text") == ["%4997 hypot", "f64[3]"]
    assert len(page.all("body *")) < 600
