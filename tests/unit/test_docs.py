"""Every setting is listed with its default, and every link in the manual leads somewhere."""

import re
from urllib.parse import unquote

import pytest

from stackctl.defaults import REFERENCE
from support.isolation import ROOT
from tools.generate import GENERATED

FOLDERS = ("benchmarks", "dags", "docs", "extras", "src", "remote-worker", "standins", "tests")
PAGES = [*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))]
LISTED = dict(re.findall(r"(?m)^# ([A-Z][A-Z0-9_]*)=(.*)", (ROOT / ".env.example").read_text()))
USED = set(REFERENCE.findall((ROOT / "docker-compose.yml").read_text()))


@pytest.mark.parametrize("name", GENERATED)
def test_the_generated_files_are_up_to_date(name):
    assert (ROOT / name).read_text() == GENERATED[name](ROOT), "Run scripts/generate."


def test_every_setting_is_listed_and_every_listed_one_is_used():
    assert USED
    assert {name for name, _ in USED} == {name for name in LISTED if not name.startswith("COMPOSE_")}


def test_the_listed_defaults_are_those_of_the_compose_files():
    # Where Compose passes on an empty value or no file, the default is in the code that reads it.
    stated = {(name, default) for name, default in USED if default not in ("", "/dev/null")}
    assert stated
    assert stated - set(LISTED.items()) == set()


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ +(.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


def test_every_relative_link_resolves():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page)))
        if not re.match(r"\w+:", link)
    ]
    assert links
    assert [f"{page.relative_to(ROOT)}: {link}" for page, link in links if not resolves(page, link)] == []
