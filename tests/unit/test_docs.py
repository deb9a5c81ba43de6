"""The manual names all that is public, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import click
import pytest

from orchestrator.cli import htco

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_manuals_commands_have_only_flags_that_exist():
    text = "\n".join(page.read_text() for page in PAGES)
    scripts = "".join(re.findall("(?s)```sh.*?```", text))
    lines = re.findall(r"(?m)^htco ([a-z].*)", scripts) + re.findall(r"`htco ([a-z][^`]*)`", text)
    assert len(lines) > 50
    for name, *words in (shlex.split(line.partition(" -- ")[0], comments=True) for line in lines):
        parameters = htco.get_command(click.Context(htco), name).params
        known = {flag for one in parameters for flag in (*one.opts, *one.secondary_opts)}
        assert {word for word in words if word.startswith("--")} <= known


def test_the_reference_names_every_option_setting_and_json_field():
    reference = (CHECKOUT / "docs/reference.md").read_text().replace("--no-probe", "probe")
    named = set(re.findall(r"`(\w+)`", reference.replace("`--", "`").replace("-", "_")))
    promised = (CHECKOUT / "tests/released/surface.txt").read_text()
    public = re.findall(r"(?m)^(?:option|setting|json|result(?! collect)) (?:.*\.)?(\w+)$", promised)
    assert len(public) > 200
    assert set(public) - named == set()
