"""No file imports itself by way of others. `lint-imports` does not look at `__init__.py` files."""

from graphlib import TopologicalSorter

import pytest


def test_there_is_no_import_circle():
    graph = pytest.importorskip("grimp").build_graph("ogive", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    TopologicalSorter(imports).prepare()  # Its CycleError lists the files of a circle.
