"""The manual's links lead somewhere, and so do the pages that the code names."""

import re
from pathlib import Path

from toys import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
CODE = ["benchmarks", "cmake", "examples", "include", "python", "src", "tests", "tools", ".ci"]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r'(?:\]\(|src=")([^)"]+)', re.sub(r"`[^`\n]*`", "", prose(page)))
    return [link for link in found if "://" not in link]


def resolves(link, folder, page=None):
    name, _, anchor = link.partition("#")
    target = folder / name if name else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_each_link_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    assert [f"{page.name}: {link}" for page, link in found if not resolves(link, page.parent, page)] == []


def test_each_page_that_code_names_exists():
    files = [*ROOT.glob("*"), *(path for folder in CODE for path in (ROOT / folder).rglob("*")), *PAGES]
    texts = {path: path.read_text(errors="replace") for path in files if path.is_file() and path.suffix != ".pyc"}
    found = [(path, name) for path, text in texts.items() for name in re.findall(r"docs/[\w/-]+\.md[#\w-]*", text)]
    assert found
    assert [f"{path.name}: {name}" for path, name in found if not resolves(name, ROOT)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / Path(link.partition("#")[0]) for link in links(ROOT / "README.md")}
    assert [page for page in PAGES if page not in listed] == [ROOT / "README.md"]
