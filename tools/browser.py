"""Debian's Chromium, headless, and unable to reach any other machine."""

import os
import shutil

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

FLAGS = [
    "--headless=new",
    # Its sandbox cannot start as root or in most containers, and it opens only the hub's own pages.
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--lang=en-US",
]


def installed(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise RuntimeError(f"{program} is not installed; install chromium and chromium-driver")
    return path


def start_browser(width: int, height: int) -> Chrome:
    """It logs its console as "browser", and its requests as "performance"."""
    os.environ.update(SE_AVOID_STATS="true", SE_OFFLINE="true")
    options = ChromeOptions()
    options.binary_location = installed("chromium")
    for flag in [*FLAGS, f"--window-size={width},{height}"]:
        options.add_argument(flag)
    # A hub's certificate comes from its own authority.
    options.accept_insecure_certs = True
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return Chrome(options, ChromeService(installed("chromedriver")))


def prefer_scheme(browser: Chrome, scheme: str) -> None:
    """As a system that is set to "light" or "dark"."""
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
