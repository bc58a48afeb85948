"""Takes docs/dashboard.png, of a hub and agents that it starts on this machine.

Run `python -m tools.dashboard_screenshot` with the programs on PATH. Every time in the picture is
measured by this run.
"""

import contextlib
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path

from PIL import Image
from selenium.webdriver import Chrome
from selenium.webdriver.support.wait import WebDriverWait

from tools.browser import prefer_scheme, start_browser

ROOT = Path(__file__).resolve().parents[1]
BENCH = ["ferry", "bench", str(ROOT / "examples/digits/digits.onnx"), "--threads", "1"]
BENCH += ["--dim", "batch=64"]
AGENTS = {"desk": "room=office", "rack1": "room=lab", "rack2": "room=lab", "spare": "room=lab"}
ROUNDS = 8
WIDTH, HEIGHT = 860, 860


class Programs(contextlib.ExitStack):
    def start(self, *command: str, **environment: str) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={**os.environ, **environment},
        )
        self.enter_context(process)
        self.callback(process.kill)
        return process


def announced(process: subprocess.Popen[str], start: str) -> str:
    assert process.stdout is not None
    line = process.stdout.readline()
    if not line.startswith(start):
        raise SystemExit(f"error: {process.args!r} did not start; run it to see why")
    return line.removeprefix(start).strip()


def capture(browser: Chrome, url: str, scheme: str, awaited: str) -> Image.Image:
    prefer_scheme(browser, scheme)
    browser.get(url)
    WebDriverWait(browser, 60).until(lambda page: page.find_elements("css selector", awaited))
    time.sleep(2)
    return Image.open(io.BytesIO(browser.get_screenshot_as_png())).convert("RGB")


def fill_hub(programs: Programs, folder: Path) -> str:
    """Leaves a benchmark running and another waiting. Gives the dashboard's URL."""
    ports = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
    hub = programs.start("ferry-server", *ports, "--data-dir", str(folder / "hub"))
    address = os.environ["FERRY_SERVER"] = announced(hub, "listening on ")
    url = "http://" + announced(hub, "http on ")
    agents = {}
    for name, label in AGENTS.items():
        flags = ["--name", name, "--label", label, "--cache-dir", str(folder / name)]
        agents[name] = programs.start("ferry-agent", "--join", address, *flags)
        announced(agents[name], "joined ")
    agents.pop("spare").terminate()
    for number in range(1, ROUNDS + 1):
        for name in agents:
            flags = ["--device", name, "--runs", "200", "--label", f"round-{number}"]
            subprocess.run([*BENCH, *flags], capture_output=True, check=True)
    for user in ["ci", "dev"]:
        programs.start(*BENCH, "--device", "rack1", "--runs", "1000000", FERRY_USER=user)
        time.sleep(1)
    return url


def main() -> None:
    for name in [name for name in os.environ if name.startswith("FERRY_")]:
        del os.environ[name]
    os.environ.update(FERRY_USER="ci", VK_ICD_FILENAMES="/dev/null", OCL_ICD_VENDORS="/dev/null")
    with tempfile.TemporaryDirectory() as folder, Programs() as programs:
        browser = programs.enter_context(start_browser(WIDTH, HEIGHT))
        size = {"width": WIDTH, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.execute_cdp_cmd("Emulation.setScrollbarsHidden", {"hidden": True})
        url = fill_hub(programs, Path(folder))
        fleet = capture(browser, f"{url}/#fleet", "light", "#jobs .waiting")
        history = capture(browser, f"{url}/#history", "dark", "#trend circle")
    both = Image.new("RGB", (2 * WIDTH, HEIGHT))
    both.paste(fleet, (0, 0))
    both.paste(history, (WIDTH, 0))
    both.quantize(method=Image.Quantize.FASTOCTREE).save(ROOT / "docs/dashboard.png", optimize=True)


if __name__ == "__main__":
    main()
