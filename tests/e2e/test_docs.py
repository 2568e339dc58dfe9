"""The Markdown files lead where they say, and name only what exists."""

import re

import pytest

from harness import ROOT, run

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.md")])
REFERENCE = ("cli.md", "options.md", "from-mlc.md")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def prose_of(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors_of(page):
    """Makes anchors from the headings, as GitHub does."""
    titles = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", title).lower().replace(" ", "-") for title in titles}


def links_of(page):
    """Gives each relative link as a path and an anchor."""
    targets = re.findall(r'(?:\]\(|src=")([^)"\s]+)', re.sub(r"`[^`]*`", "", prose_of(page)))
    parts = (target.partition("#") for target in targets if "://" not in target)
    return [(page.parent / path if path else page, anchor) for path, _, anchor in parts]


@each_page
def test_every_link_and_anchor_resolves(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links_of(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]
    assert broken == []


@each_page
def test_every_path_of_the_checkout_that_is_named_exists(page):
    named = re.findall(r"(?<![\w/.-])(?:bench|scripts|src|tests)/[\w/.-]*\w", page.read_text())
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    linked = {path for path, _ in links_of(ROOT / "README.md")}
    assert set(ROOT.glob("docs/*.md")) - linked == set()


def test_the_manual_has_every_command_and_flag():
    manual = "".join((ROOT / "docs" / name).read_text() for name in REFERENCE)
    commands = re.findall(r"(?m)^  (\w+) ", run("--help").stdout)
    assert {"serve", "devices"} <= set(commands)
    for command in commands:
        assert f"\n## {command}\n" in manual
        # A line of help starts with a flag's spellings, of which the first will do.
        flags = re.findall(r"(?m)^  (?:-\w,)?(--[\w-]+)", run(command, "--help").stdout)
        assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []
