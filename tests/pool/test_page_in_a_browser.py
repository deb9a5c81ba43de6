"""The status page in headless Chromium, served by the real service on a real pool."""

import pty
import re
import socket
import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from tests.pool.browser import chromium, click, shown
from tests.pool.command import HTCO
from tests.waiting import wait_for

MARKUP = "<img/src=x/onerror=document.title=1>"
SCRIPT = """#!/bin/sh
echo "out $1"; echo "err $1" >&2
while [ "$2" = wait ] && [ ! -e go ]; do sleep 0.5; done
[ "$2" != fail ]
"""
SUBMIT = f"""
executable = job.sh
arguments = $(word) $(kind)
output = $(Process).out
error = $(Process).err
request_memory = 64M
should_transfer_files = NO
queue kind,word from (
  pass {"long" * 60}
  fail {MARKUP}
  wait last
)
"""


@pytest.fixture(scope="module")
def htco(pool, make_htco):
    htco = make_htco(pool, poll_seconds=1, sample_seconds=0.5, period_seconds=2)
    htco.server = htco.serve()
    htco.write("job.sh", SCRIPT)
    htco.submitted = htco("submit", htco.write("scan.sub", SUBMIT).name)
    wait_for(
        lambda: [htco.json("status", "scan")["counts"][state] for state in ("done", "failed")] == [1, 1],
        every_seconds=1,
    )
    return htco


@pytest.fixture(scope="module")
def link(htco):
    """As `status` prints it on a terminal."""
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as output, open(terminal, "wb"):
        subprocess.run([*HTCO, "status"], env=htco.env, stdout=terminal, check=True)
        shown = b""
        while b"/metrics" not in shown:
            shown += output.read(4096)
    return re.search(r"Status page: (\S+)", shown.decode())[1]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


def test_the_form_takes_the_token(htco, browser):
    browser.get(htco.service["url"] + "/sweeps/scan")
    browser.find_element("name", "token").send_keys("guess\n")
    wait_for(lambda: "not this service's token" in shown(browser))
    browser.find_element("name", "token").send_keys((htco.home / "page-token").read_text())
    wait_for(lambda: "Failures by cause" in shown(browser))
    browser.get("about:blank")  # an open page would go on refreshing, and log each refusal
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.get_log("browser")


def test_the_printed_link_leads_from_the_overview_to_a_failed_job(htco, link, browser):
    browser.get(link)
    assert browser.current_url == htco.service["url"] + "/"
    assert "1 item failed" in shown(browser, "#attention")
    click(browser, "#attention .failed a")
    assert "htco retry scan --cause exit_code" in shown(browser, "#failures")
    click(browser, "#failures li a")
    assert shown(browser, "#stdout") == f"out {MARKUP}\n"
    assert shown(browser, "#stderr") == f"err {MARKUP}\n"
    assert "failed" in shown(browser, "#attempts")
    assert (browser.title, browser.find_elements("tag name", "img")) == ("scan:1 · htco", [])


def test_the_form_filters_items(link, browser):
    browser.get(link.replace("/?", "/sweeps/scan?"))
    browser.execute_script("document.querySelector('[name=q]').focus()")
    browser.switch_to.active_element.send_keys("kind=wait\n")
    wait_for(lambda: "kind=pass" not in (items := shown(browser, "#items")) and "kind=wait" in items)


def test_an_ended_job_says_how_it_ended_and_what_made_its_result(link, browser):
    browser.get(link.replace("/?", "/jobs/scan:0?"))
    assert "It ended well" in shown(browser, "#ending")
    assert browser.find_elements("css selector", "#verdict .big") == []
    assert "Files read: job.sh" in shown(browser, "#provenance")


def test_a_pipelines_stages_are_shown_in_order(htco, link, browser):
    htco("submit", htco.write("total.sub", "executable = /bin/true\nqueue").name, "--after", "scan")
    wait_for(lambda: htco.json("status", "total")["state"] == "waiting")
    browser.get(link.replace("/?", "/sweeps/total?"))
    assert re.findall(r"(?m)^(scan|total) (\w+)", shown(browser, "#stages")) == [
        ("scan", "active"),
        ("total", "waiting"),
    ]
    htco("cancel", "total")


def test_a_running_job_gets_its_verdict_and_plots(link, browser):
    browser.get(link.replace("/?", "/jobs/scan:2?"))
    wait_for(lambda: "written" in shown(browser, "#usage"))
    wait_for(lambda: shown(browser, "#verdict .big") not in ("Waiting", "Not enough data"))
    assert "requested: 64 MiB" in shown(browser, "#usage")
    assert "Not measured" not in shown(browser, "#usage")


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (1280, "light")])
def test_pages_fit_the_screen_follow_the_theme_and_load_nothing_else(link, browser, width, scheme):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    theme = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", theme)
    for path in ("/", "/sweeps/scan", "/jobs/scan:0"):
        browser.get(link.replace("/?", f"{path}?"))
        overflowing, ground, loaded = browser.execute_script(
            """return [
              [...document.querySelectorAll("html, .card, td")].filter((e) => e.scrollWidth > e.clientWidth),
              getComputedStyle(document.body).backgroundColor,
              performance.getEntriesByType("resource").map((entry) => entry.name),
            ]"""
        )
        assert overflowing == []
        assert (int(re.search(r"\d+", ground)[0]) < 128) == (scheme == "dark")
        assert set(loaded) <= {browser.current_url}
    assert browser.get_log("browser") == []


def test_slow_clients_delay_neither_a_scrape_nor_a_poll(htco, link):
    address = urlsplit(link)
    token = address.query.partition("=")[2]
    whole = f"GET /sweeps/scan HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
    with ExitStack() as stack:
        for request in [whole[:20]] * 450 + [whole] * 30:  # some never finish asking, and some never read
            stack.enter_context(socket.create_connection((address.hostname, address.port))).sendall(request)
        assert "htco_items" in htco.get("/metrics")
        polled_at = lambda: htco.json("status")["schedds"][0]["polled_at"]  # noqa: E731
        before = polled_at()
        wait_for(lambda: polled_at() > before)


def test_the_token_is_in_no_log_and_no_metric(htco, link):
    assert f"Status page: {htco.service['url']}/sweeps/scan" in htco.submitted.stderr
    outputs = [htco.submitted.stderr, htco("status").stdout, htco("status", "--json").stdout]
    outputs += [htco.server.output.read_text(), htco.get("/metrics"), htco.get("/healthz")]
    assert link.partition("token=")[2] not in "".join(outputs)


def test_a_page_refreshes_itself_and_says_when_it_cannot(htco, link, browser):
    browser.get(link.replace("/?", "/sweeps/scan?"))
    assert "2 of 3" in shown(browser, "#summary")
    htco.write("go", "")
    wait_for(lambda: "3 of 3" in shown(browser, "#summary"))
    htco("stop")
    wait_for(lambda: "The service does not answer" in shown(browser, "#offline"))
    assert "3 of 3" in shown(browser, "#summary")
