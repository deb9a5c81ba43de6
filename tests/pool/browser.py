"""Headless Chromium, for the tests of the status page."""

import os
import shutil
from contextlib import contextmanager
from unittest import mock

from selenium.webdriver import Chrome, ChromeOptions, ChromeService

from tests.waiting import wait_for


@contextmanager
def chromium(home):
    programs = [shutil.which(name) for name in ("chromium", "chromedriver")]
    assert all(programs), "chromium and chromedriver must be on PATH; deploy/test installs them"
    options = ChromeOptions()
    options.binary_location = programs[0]
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for argument in (
        "--headless",
        "--no-sandbox",  # containers lack the namespaces for it
        "--disable-dev-shm-usage",
        "--no-proxy-server",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",  # Chromium would call home
    ):
        options.add_argument(argument)
    environment = os.environ | {"HOME": str(home)}
    service = ChromeService(programs[1], env=environment)
    with mock.patch.dict(os.environ, no_proxy="*"), Chrome(options, service) as browser:
        yield browser


def shown(browser, selector="main"):
    # In one step, since a refresh may replace the element between two.
    return browser.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)


def click(browser, selector):
    before = browser.current_url
    browser.execute_script("document.querySelector(arguments[0]).click()", selector)
    wait_for(lambda: browser.current_url != before and shown(browser), every_seconds=0.1)
