"""The runbooks and the files for Prometheus, Grafana and systemd, which the wheel carries."""

import re
from pathlib import Path

from markdown_it import MarkdownIt

_PACKAGE = Path(__file__).parents[1]
# pyproject.toml copies the files into `shipped`, under the paths that they have in a checkout.
ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Runbooks · htco</title>
<style>
body {{ max-width: 46em; margin: 2em auto; padding: 0 1em; font: 16px/1.5 system-ui, sans-serif; }}
h2 {{ margin-top: 2em; }}
h2:target {{ text-decoration: underline; }}
th, td {{ padding: .3em .8em .3em 0; text-align: left; vertical-align: baseline; }}
</style>
{}</html>
"""


def runbooks_page() -> str:
    """One page that needs nothing else, with an anchor for each alert."""
    text = (ROOT / "docs/runbooks.md").read_text("utf-8")
    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(text)
    return _PAGE.format(re.sub(r"<h2>(\w+)<", lambda match: f'<h2 id="{match[1].lower()}">{match[1]}<', body))
