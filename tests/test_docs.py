"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import re
from inspect import getdoc, getmembers, isclass, isfunction, ismodule, signature
from pathlib import Path

import matplotlib
import pytest

import ogive

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
MADE_OR_DESCRIBED_ELSEWHERE = ogive.Inference, ogive.TableRegressor


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::ogive.OgiveWarning", "ignore:.*non-interactive")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda p: p.name)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    from matplotlib import pyplot

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
        pyplot.close("all")
    assert len(names) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.MULTILINE | re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        assert (target := page.parent / path if path else page).exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def public():
    """Yield every public function and class, and each one's own public methods."""
    for name in ogive.__all__:
        found = getattr(ogive, name)
        for each in [getattr(found, n) for n in found.__all__] if ismodule(found) else [found]:
            yield each
            methods = getmembers(each, isfunction) if isclass(each) else ()
            yield from (
                method
                for key, method in methods
                if key[0] != "_" and method.__module__.startswith("ogive") and key != "open"
            )


def test_the_reference_has_every_name_and_every_parameter():
    listed = "".join(page.read_text("utf-8") for page in (ROOT / "docs/reference").iterdir())
    assert [name for name in ogive.__all__ if f":: ogive.{name}\n" not in listed] == []
    stub = (ROOT / "src/ogive/__init__.pyi").read_text("utf-8")
    assert sorted(re.findall(r" as (\w+)", stub)) == sorted(ogive.__all__)
    unnamed = {
        f"{each.__qualname__}({name})"
        for each in public()
        if not (isclass(each) and issubclass(each, (Exception, *MADE_OR_DESCRIBED_ELSEWHERE)))
        for name in signature(each).parameters
        if name != "self" and not re.search(rf"\b{name}\b", getdoc(each) or "")
    }
    assert not unnamed
