"""The dashboard in headless Chromium, against a real hub and real agents."""

import json
import re
import shutil
import signal
import subprocess

import pytest
from onnx import helper
from selenium.webdriver.support.select import Select

from tests.client import models
from tests.server.lab import eventually
from tests.server.web import (
    DIGITS,
    HTTP,
    START_MS,
    add_records,
    database,
    record,
    start_endless_bench,
)
from tools.browser import prefer_scheme, start_browser

SCRIPT = "<script>alert(1)</script>"


class Page:
    """Reads the page in one step each time, as it changes while a test looks at it."""

    def __init__(self, browser):
        self.browser = browser

    def open(self, hub, place="", scheme="http"):
        self.origin = f"{scheme}://{hub.http}"
        self.browser.get(f"{self.origin}/{place}")

    def each(self, selector, expression):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.browser.execute_script(script, selector)

    def texts(self, selector):
        return self.each(selector, "e.textContent")

    def text(self, selector):
        return " ".join(self.each(selector, "e.checkVisibility() ? e.textContent : ''"))

    def rows(self, selector):
        return self.each(f"{selector} tbody tr", "[...e.cells].map((cell) => cell.textContent)")

    def find(self, selector):
        return eventually(lambda: self.browser.find_elements("css selector", selector))[0]

    def sign_in(self, token):
        self.find("#token").send_keys(token + "\n")

    def requests(self):
        log = self.browser.get_log("performance")
        events = [json.loads(entry["message"])["message"] for entry in log]
        sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
        return [event["params"]["request"]["url"] for event in sent]


@pytest.fixture(scope="module")
def browser():
    with start_browser(1200, 900) as browser:
        yield browser


@pytest.fixture
def page(browser, lab):
    """Fails the test if a script throws, or the page breaks its Content-Security-Policy."""
    page = Page(browser)
    browser.get("about:blank")
    page.requests()
    yield page
    browser.get("about:blank")
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    log = browser.get_log("browser")
    assert [e for e in log if e["level"] == "SEVERE" and e["source"] != "network"] == []


@pytest.fixture
def hub(lab):
    return lab.start_hub(*HTTP)


def test_an_empty_hub_says_how_to_fill_it(page, hub):
    page.open(hub)
    eventually(lambda: "ferry-agent --join" in page.text("#devices"))
    assert page.texts("#totals strong") == ["0"] * 4
    assert page.text("#sign-out") == page.text("#lost") == ""
    page.find("a[href='#history']").click()
    eventually(lambda: "The history is empty" in page.text("#trend"))


def test_devices_come_and_go_without_a_reload(page, lab, hub):
    page.open(hub)
    agent = lab.join("a", "--label", "room=lab")
    ((name, state, hardware, target, labels, version),) = eventually(lambda: page.rows("#devices"))
    device = lab.devices()["a/cpu:0"]
    assert (name, state, labels) == ("a/cpu:0", "idle", "room=lab")
    assert (hardware, target) == (device["name"], device["target"])
    assert version in subprocess.check_output(["ferry-agent", "--version"], text=True).split()
    agent.stop()
    eventually(lambda: re.fullmatch(r"offline ?last seen \d+ s ago", page.rows("#devices")[0][1]))


def test_a_queue_and_a_benchmarks_samples_are_live(page, lab, hub):
    lab.join("a")
    page.open(hub)
    first = start_endless_bench(lab, "a", "ann")
    count = eventually(lambda: page.text("#live .count"))
    (marks,) = page.each("#live .samples", "e.getAttribute('d')")
    assert re.fullmatch(r"(M[\d.]+ [\d.]+h0)+", marks)
    eventually(lambda: page.text("#live .count") != count)
    assert page.each("#live .samples", "e.getAttribute('d')") != [marks]
    assert page.text("#live h2") == "digits.onnx on a/cpu:0"

    def queue():
        return [row[:4] for row in page.rows("#jobs")]

    second = start_endless_bench(lab, "a", "bob")
    eventually(lambda: len(queue()) == 2)
    assert queue() == [
        ["a/cpu:0", "running", "ann", "digits.onnx"],
        ["a/cpu:0", "waiting, 1 ahead", "bob", "digits.onnx"],
    ]
    assert page.rows("#devices")[0][1] == "busy"
    assert page.texts("#totals .card") == ["1 online", "1 busy", "0 offline", "1 waiting"]
    first.stop()
    eventually(lambda: queue() == [["a/cpu:0", "running", "bob", "digits.onnx"]])
    second.stop()
    eventually(lambda: queue() == [] and page.text("#live") == "")


def test_the_history_is_plotted_to_scale_with_a_series_for_each_thing_measured(page, lab, hub):
    add_records(
        lab,
        record("a/cpu:0", 2, label="v1"),
        record("a/cpu:0", 4, label="v2"),
        record("a/cpu:0", 6, threads=1),
        record("a/cpu:0", 1, precision="float16"),
        record("a/cpu:0", 3, shapes="x[8,3]"),
        record("b/vulkan:0", 5, threads=0),
        record("a/cpu:0", 50, model="other"),
    )
    page.open(hub, "#history")
    assert eventually(lambda: page.texts(".legend li")) == [
        "a/cpu:0 · 1 thread · float32 · x[1,3]",
        "a/cpu:0 · 2 threads · float16 · x[1,3]",
        "a/cpu:0 · 2 threads · float32 · x[1,3]",
        "a/cpu:0 · 2 threads · float32 · x[8,3]",
        "b/vulkan:0 · float32 · x[1,3]",
    ]
    assert sorted(page.texts("#trend .label")) == ["v1", "v2"]
    grid = dict(page.each("#trend .grid", "[e.nextSibling.textContent, e.getBBox().y]"))

    def height(ms):
        return pytest.approx(grid["0 ms"] + (grid["2 ms"] - grid["0 ms"]) * ms / 2, abs=0.5)

    (x1, y1), (x2, y2) = page.each(".colour2 circle", "[e.cx.baseVal.value, e.cy.baseVal.value]")
    assert x1 < x2 and (y1, y2) == (height(2), height(4))
    ends = page.each(".colour0 .interval", "[e.getBBox().y, e.getBBox().y + e.getBBox().height]")
    assert ends == [[height(6.6), height(5.4)]]

    add_records(lab, record("a/cpu:0", 900, label="v3"))
    eventually(lambda: "v3" in page.texts("#trend .label"))
    assert {"1 ms", "10 ms", "100 ms"} <= set(page.texts("#trend text"))
    Select(page.find("select")).select_by_visible_text("other")
    eventually(lambda: page.texts(".legend li") == ["a/cpu:0"])


def test_devices_are_compared_by_their_latest_results_of_the_same_work(page, lab, hub):
    add_records(
        lab,
        record("a/cpu:0", 1, label="old"),
        record("a/cpu:0", 6, label="new"),
        record("b/cpu:0", 2),
        record("b/cpu:0", 16, shapes="x[8,3]"),
    )
    page.open(hub, "#history?model=net")
    assert [[row[0], *row[2:5]] for row in eventually(lambda: page.rows("#compared"))] == [
        ["b/cpu:0 2 threads", "2.00 ms", "1.00\u00d7", ""],
        ["a/cpu:0 2 threads", "6.00 ms", "3.00\u00d7", "new"],
        ["b/cpu:0 2 threads", "16.0 ms", "1.00\u00d7", ""],
    ]
    assert page.texts("#compared h3") == ["x[1,3] · float32", "x[8,3] · float32"]
    fast, slow, _ = page.each("#compared rect", "e.getBBox().width")
    assert slow == pytest.approx(3 * fast, rel=0.01)


def test_what_users_wrote_stays_text(page, lab, hub):
    lab.join("a", "--label", f"note={SCRIPT}")
    model = shutil.copy(DIGITS, lab.folder / "<script>alert(1)\udcff.onnx")
    bench = start_endless_bench(lab, "a", SCRIPT, model)
    page.open(hub)
    eventually(lambda: page.text("#live h2") == r"<script>alert(1)\xff.onnx on a/cpu:0")
    assert eventually(lambda: page.rows("#jobs"))[0][2:4] == [SCRIPT, r"<script>alert(1)\xff.onnx"]
    assert page.rows("#devices")[0][4] == f"note={SCRIPT}"
    assert page.texts("body script") == []
    bench.stop()

    names = dict.fromkeys(["model", "label", "user_name", "shapes"], SCRIPT + "\udcff&#é")
    add_records(lab, record(SCRIPT, 1, **names))
    shown = SCRIPT + r"\xff&#é"
    page.find("a[href='#history']").click()
    ((device, _, _, _, label, _),) = eventually(lambda: page.rows("#compared"))
    assert (device, label) == (f"{SCRIPT} 2 threads", shown)
    assert page.texts("option") == [shown]
    assert page.text("#trend .label").startswith("<script>alert(1)")
    assert page.texts("#trend circle")[0].endswith(f"by {shown}")
    assert page.texts("body script") == []


def test_the_page_asks_nothing_of_another_origin(page, lab, hub):
    add_records(lab, record("a/cpu:0", 1))
    page.open(hub)
    page.find("#devices .notice")
    page.find("a[href='#history']").click()
    page.find("#trend circle")
    urls = page.requests()
    assert f"{page.origin}/static/trend.js" in urls
    assert [url for url in urls if not url.startswith(page.origin + "/")] == []


def test_signing_in_and_out(page, lab):
    lab.init()
    hub = lab.start_hub(*HTTP)
    lab.join("a")
    token_id, token = lab.token("user", SCRIPT)
    page.open(hub, scheme="https")
    assert page.text("#reason") == ""
    assert page.each("form", "getComputedStyle(e).display") == ["grid"]
    page.sign_in("guess")
    eventually(lambda: "does not know the token" in page.text("#reason"))
    page.sign_in(lab.agent_token)
    eventually(lambda: "has the role agent" in page.text("#reason"))

    page.sign_in(token)
    assert eventually(lambda: page.rows("#devices"))[0][0] == "a/cpu:0"
    assert page.text("#about").startswith(SCRIPT)
    assert page.browser.execute_script("return document.cookie") == ""
    page.find("#sign-out button").click()
    page.find("#token")
    assert page.browser.get_cookies() == []

    page.sign_in(token)
    page.find("#devices table")
    subprocess.run(["ferry", "token", "revoke", token_id], check=True)
    eventually(lambda: "was revoked" in page.text("#reason"))
    assert [url for url in page.requests() if token in url] == []


def test_it_says_when_it_has_lost_the_hub_and_finds_it_again(page, lab, hub):
    lab.join("a")
    page.open(hub)
    page.find("#devices table")
    hub.stop(signal.SIGKILL)
    eventually(lambda: "Lost the hub" in page.text("#lost"))
    assert page.rows("#devices")[0][0] == "a/cpu:0"
    lab.start_hub("--http", hub.http)
    eventually(lambda: page.text("#lost") == "")


def test_500_agents_and_their_history_can_be_filtered(page, lab, hub):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    names = [f"board{number}" for number in range(500)]
    with database(lab) as connection:
        for name in names:
            # An AgentInfo whose last_devices has one id.
            info = field(5, field(1, f"{name}/cpu:0".encode()))
            connection.execute("INSERT INTO agents VALUES (?, '', ?, ?)", [name, START_MS, info])
    add_records(lab, *[record(f"{name}/cpu:0", 1 + run) for run in range(5) for name in names])
    page.open(hub)
    rows = eventually(lambda: page.rows("#devices"))
    assert [row[0] for row in rows] == [f"{name}/cpu:0" for name in names]
    page.find("input").send_keys("offline board499")
    eventually(lambda: len(page.rows("#devices")) == 1)

    page.find("a[href='#history']").click()
    assert len(eventually(lambda: page.rows("#compared"))) == 500
    assert "8 of 500 series" in page.text("#trend")
    page.find("input").send_keys("board499")
    eventually(lambda: len(page.texts("#trend circle")) == 4)
    page.find(".controls button").click()
    eventually(lambda: len(page.texts("#trend circle")) == 5)
    assert page.text(".controls button") == ""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_is_legible(page, hub, scheme):
    def luminance(selector, part):
        colour = page.each(selector, f"getComputedStyle(e).{part}")[0]
        channels = [int(value) / 255 for value in re.findall(r"\d+", colour)]
        red, green, blue = [((value + 0.055) / 1.055) ** 2.4 for value in channels]
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    prefer_scheme(page.browser, scheme)
    page.open(hub)
    page.find(".notice")
    behind = luminance(".card", "backgroundColor")
    assert (behind < 0.5) == (scheme == "dark")
    for selector in ["h2", ".notice"]:
        darker, lighter = sorted([behind, luminance(selector, "color")])
        # WCAG's least contrast for small text.
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_served_models_show_their_replicas_and_their_traffic(page, lab, hub, cli):
    page.open(hub, "#models")
    eventually(lambda: "ferry publish" in page.text("#served"))
    lab.join("a")
    lab.join("b")
    source = shutil.copy(DIGITS, "<img src=x onerror=alert(1)>.onnx")
    cli("publish", source, "--name", "digits", "--max-batch", "4")
    cli("drain", "b")
    cli("bench", "--served", "digits", "--runs", "9")
    eventually(lambda: page.rows("#served")[:1] == [["a/cpu:0", "ready", "10"]])
    assert page.rows("#served")[1][1].startswith("unabledrained")
    assert "digits version 1" in page.text("#served h2")
    assert source in page.text("#served")
    assert page.texts("#served img") == []


def test_a_profile_is_drawn_as_a_timeline_and_a_roofline(lab, page, cli):
    hub = lab.start_hub(*HTTP)
    lab.join("a")
    page.open(hub, "#profiles")
    eventually(lambda: "There is no profile" in page.text("main"))
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["h"], SCRIPT),
        helper.make_node("Softmax", ["h"], ["y"], "last"),
    ]
    ports = {"x": ("float32", [9, 48])}, {"y": ("float32", None)}
    path = models.save(models.model(nodes, *ports, {"w": models.random(48, 80)}))
    for _ in range(2):
        cli("profile", path, "--runs", "2", "--threads", "1")
    eventually(lambda: len(page.texts("#roofline circle")) == 2)
    assert page.texts("select option") == ["model.onnx · a/cpu:0 · 1 thread"]
    assert [SCRIPT in title for title in page.texts("#timeline rect title")] == [True, False]
    assert sorted(row[0].strip() for row in page.rows("main")) == [SCRIPT, "last"]
    assert len(page.texts("#roofline .roof")) == 3
    assert page.texts("main script") == []
