"""The page that lists the dumps in a folder."""

import html
import json
import re
from pathlib import Path
from urllib.parse import quote

_HEAD = """<!doctype html>
<meta name="generator" content="anfjit">
<meta charset="utf-8">
<title>Dumps</title>
<style>:root { color-scheme: light dark; font: 15px/1.8 system-ui, sans-serif }</style>
<h1>Dumps</h1>
"""
_TITLE = re.compile(r'<script id="data" type="application/json">\{"title":("(?:[^"\\]|\\.)*")')
_FIRST = 20_000  # characters, among which a dump's page has its title


def write_listing(root: Path) -> None:
    """Once there are two. A page of the user's own is left alone."""
    titles = {
        page.parent.name: json.loads(found[1])
        for page in sorted(root.glob("*/index.html"))
        if (found := _TITLE.search(_start(page)))
    }
    target = root / "index.html"
    if len(titles) > 1 and (not target.exists() or _start(target).startswith(_HEAD)):
        items = (
            f'<li><a href="{quote(name)}/index.html"><code>{html.escape(title)}</code></a> '
            f"<small>{html.escape(name)}</small>\n"
            for name, title in titles.items()
        )
        text = f"{_HEAD}<ul>\n{''.join(items)}</ul>\n"
        target.write_text(text, encoding="utf-8", errors="backslashreplace")


def _start(page: Path) -> str:
    with page.open(encoding="utf-8", errors="replace") as file:
        return file.read(_FIRST)
