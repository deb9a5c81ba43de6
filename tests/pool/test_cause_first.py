"""The commands and the page lead with the cause: on a real pool, with the real service and Chromium."""

import getpass
import os
import shlex
import sys

import pytest

from tests.pool.browser import chromium, click, shown
from tests.pool.sweeps import SMALL, Watch
from tests.waiting import wait_for

FIT = r"""#!/bin/sh
printf '1%%\r50%%\r\033[32m100%%\033[0m\n'
[ $1 = 50 ] || exit 0
case $2 in
  1|2|3) echo "ValueError: fit $2 diverged" ;;
  4|5) printf 'Error: no file /data/run%s/a.root\ntidying up\n' $2 ;;
  *) echo "Error" ;;
esac >&2
exit 1
"""
GROW = """import time
held = []
while len(held) < 240:
    held.append(b"x" * 2**20)
    time.sleep(0.02 if len(held) < 150 else 0.5)
time.sleep(600)
"""
PATH = f"/{'store/' * 20}run$(seed)/{'reco/' * 20}out.root"


@pytest.fixture(scope="module")
def htco(start_pool, make_htco):
    settings = {
        "poll_seconds": 2,
        "sample_seconds": 1,
        "period_seconds": 5,
        "watch_users": [getpass.getuser()],
    }
    htco = make_htco(start_pool(), **settings)
    htco.serve()
    htco.write("fit.sh", FIT)
    grid = ["--grid", "mass=10..50..10", "--grid", "seed=1..6"]
    htco.ended = htco("map", *grid, "--bundle", 30, "--", "./fit.sh", "{mass}", "{seed}", check=False)
    return htco


@pytest.fixture(scope="module")
def browser(htco, tmp_path_factory):
    """It has come in by pasting the link into the form."""
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        url = htco.service["url"]
        browser.visit = lambda path: browser.get(url + path)
        browser.visit("/")
        browser.find_element("name", "token").send_keys(
            f"{url}/?token={(htco.home / 'page-token').read_text().strip()}\n"
        )
        wait_for(lambda: "Needs attention" in shown(browser), "the overview")
        yield browser


def keep_picture(browser, name):
    if folder := os.environ.get("POOL_PICTURES"):
        browser.save_screenshot(f"{folder}/{name}.png")


def test_the_commands_tell_failures_apart_by_what_they_said(htco):
    (failure,) = htco.json("failures", "fit")
    chosen = [htco.json("items", *shlex.split(message["command"])[2:]) for message in failure["messages"]]

    assert [(message["text"], message["count"]) for message in failure["messages"]] == [
        ("ValueError: fit <n> diverged", 3),
        ("Error: no file <path>", 2),
        ("Error", 1),
    ]
    assert [[item["index"] for item in items] for items in chosen] == [[24, 25, 26], [27, 28], [29]]
    assert [item["index"] for item in htco.json("items", "fit", "--message", "RUN5/")] == [28]
    assert failure["shared"] == ["All 6 have mass=50; no other item failed."]
    assert "2 said: Error: no file <path>" in htco("failures", "fit").stdout
    assert (
        "Item 24's stderr, like that of 2 more, ends with:\n  ValueError: fit 1 diverged\n"
        in htco.ended.stdout
    )


def test_a_failed_item_of_a_bundle_leads_with_how_it_failed(htco, browser):
    said = htco("diagnose", "fit:27").stdout
    browser.visit("/jobs/fit:27")
    keep_picture(browser, "failed-job")

    assert "(fit:27): failed" in said.splitlines()[0]
    assert said.splitlines()[2:5] == [
        "How it failed: exit code 1",
        "  Its stderr ends with:",
        "    Error: no file /data/run4/a.root",
    ]
    assert "period_seconds" not in said + shown(browser)
    assert shown(browser, "h1 .badge.failed") == "failed"
    assert "no file /data/run4/a.root" in shown(browser, "main > section")


def test_a_progress_bar_shows_its_last_state_except_in_json(htco, browser):
    browser.visit("/jobs/fit:0")

    assert shown(browser, "#stdout") == "100%\n"
    assert "\n100%\n" in htco("logs", "fit:0").stdout
    assert htco.json("logs", "fit:0", "-n", 1)["stdout"] == "1%\r50%\r\x1b[32m100%\x1b[0m\n"


def listed(browser):
    return browser.execute_script(
        "return [...document.querySelectorAll('.items td:first-child')].map((e) => e.innerText)"
    )


def test_the_page_chooses_items_by_their_message(browser):
    browser.visit("/sweeps/fit#failures")
    keep_picture(browser, "failures")
    assert "All 6 have mass=50" in shown(browser, "#failures")

    click(browser, ".messages section:nth-child(2) a")

    assert listed(browser) == ["27", "28"]


def test_a_tap_on_a_plot_shows_its_values(browser):
    browser.visit("/sweeps/fit")
    where = browser.execute_script(
        """const plot = document.querySelector(".plot"); plot.scrollIntoView();
        const box = plot.getBoundingClientRect(); return {x: box.right - 1, y: box.top + box.height / 2}"""
    )

    browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [where]})
    browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    wait_for(lambda: "done: 24\nfailed: 6" in shown(browser, ".tapped:not([hidden])"))
    keep_picture(browser, "tapped")


def test_a_long_sweep_is_searched_whole_refreshes_under_the_cursor_and_is_not_done_once_cancelled(
    htco, browser
):
    rows = (
        f"{20 + seed % 2},{seed},{PATH.replace('$(seed)', str(seed))}\n" for seed in range(10_000, 15_000)
    )
    htco.write("big.csv", "mass,seed,path\n" + "".join(rows))
    htco.write("big.sub", f"executable = /bin/true\narguments = $(seed)\nrequirements = false\n{SMALL}queue")
    htco("submit", "big.sub", "--table", "big.csv", "--max-queued", 1)
    browser.visit("/sweeps/big")
    for query in ("Seed=10017", "mass=21 seed=10017"):
        for _ in range(2):
            click(browser, ".pager a:nth-child(3)")
        assert listed(browser)[0] == "100"
        assert "run10100/" in shown(browser, ".items")
        keep_picture(browser, "paths")
        browser.find_element("name", "q").send_keys(f"{query}\n")
        wait_for(lambda: listed(browser) == ["17"])
        browser.visit("/sweeps/big")

    browser.find_element("name", "q").send_keys("half typ")
    htco("cancel", "big")

    wait_for(lambda: "cancelled" in shown(browser, "h1"))
    assert browser.switch_to.active_element.get_property("value") == "half typ"
    assert browser.title.startswith("0% big")


def test_a_sweep_that_condor_rm_ended_needs_attention(htco, browser):
    htco("submit", htco.write("gone.sub", f"executable = /bin/true\nrequirements = false\n{SMALL}queue"))
    htco.pool.run("condor_rm", Watch(htco, "gone").until(0, "idle").attempts[0].job_id)
    browser.visit("/")

    wait_for(lambda: "gone 1 item removed by a person" in shown(browser, "#attention"))


def test_broken_jobs_come_before_those_held_on_purpose_and_the_rest_is_paged(htco, browser):
    broken = htco.pool.submit(f"executable = /no/such\ntransfer_executable = false\n{SMALL}queue 2")
    parked = htco.pool.submit(f"executable = /bin/true\nhold = true\n{SMALL}queue 130")

    def is_listed():
        browser.visit(f"/users/{getpass.getuser()}")
        return "132 jobs" in shown(browser) and "2 jobs held" in shown(browser, "#attention")

    wait_for(is_listed, every_seconds=2)
    assert sorted(listed(browser)[:2]) == [f"{broken}.0", f"{broken}.1"]
    click(browser, ".pager a:last-child")
    assert len(listed(browser)) == 32
    htco.pool.run("condor_rm", broken, parked)


def test_a_growing_job_is_told_when_it_will_reach_its_request(htco):
    htco.write("grow.py", GROW)
    htco(
        "submit",
        htco.write(
            "grow.sub",
            f"executable = {sys.executable}\narguments = -S grow.py\n{SMALL}request_memory = 256\nqueue",
        ),
    )
    Watch(htco, "grow").until(0, "running")

    def warned():
        found = htco.json("diagnose", "grow:0")
        return found["verdict"] == "memory_pressure" and "will reach its request" in found["advice"][0]

    wait_for(warned, every_seconds=2)
    htco("cancel", "grow")


def test_a_young_job_gets_an_early_verdict_and_its_page_tells_of_a_schedd_that_is_down(
    htco, make_htco, browser
):
    young = make_htco(htco.pool, poll_seconds=2, sample_seconds=2)
    young("submit", young.write("nap.sub", f"executable = /bin/sleep\narguments = 600\n{SMALL}queue"))
    Watch(young, "nap").until(0, "running")

    found = wait_for(
        lambda: (found := young.json("diagnose", "nap:0"))["early_verdict"] and found, every_seconds=2
    )
    assert found["verdict"] == "not_enough_data"
    assert f"Early verdict: {found['early_verdict']}" in young("diagnose", "nap:0").stdout
    browser.get(f"{young.service['url']}/jobs/nap:0?token={(young.home / 'page-token').read_text().strip()}")
    assert "early verdict" in shown(browser, "#verdict").lower()

    htco.pool.run("condor_off", "-fast", "-schedd")
    wait_for(lambda: "cannot be polled" in shown(browser, "#attention"))
    keep_picture(browser, "early")
