"""Every link in the manual leads somewhere."""

import re

import pytest

from tests.docs.pages import PAGES, ROOT, prose


def links(page):
    """Each one's file and anchor."""
    for target in re.findall(r"\]\((?!https?:)([^)]*)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield ((ROOT / page).parent / path).resolve() if path else ROOT / page, anchor


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    for file, anchor in links(page):
        assert file.is_file()
        assert not anchor or anchors(file).count(anchor) == 1, f"{file.name}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert {ROOT / page for page in PAGES[1:]} <= {file for file, _ in links("README.md")}


def test_pages_that_other_files_name_exist():
    for file in (*ROOT.glob("deploy/**/*.yaml"), *ROOT.glob("benchmarks/*.py")):
        assert set(re.findall(r"docs/[\w-]+\.md", file.read_text())) <= set(PAGES), file
