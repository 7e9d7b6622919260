"""Imports run one way: down the layers, and with no circle between files."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "penchant"
LAYERS = [
    {"__main__"},
    {"cli"},
    {"", "api"},
    {"serving", "training", "storage"},
    {"models"},
    {"datamodules", "evaluation"},
    {"kernels"},
    {"conf", "errors"},
]


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")


def imports_of(node):
    """Those that run. One under `if TYPE_CHECKING` never does."""
    if isinstance(node, ast.ImportFrom):
        return [(node.module, alias.name) for alias in node.names]
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return []
    return [found for child in ast.iter_child_nodes(node) for found in imports_of(child)]


@pytest.fixture(scope="module")
def graph():
    files = {module_name(path): path for path in PACKAGE.rglob("*.py", recurse_symlinks=True)}
    return {
        name: {
            f"{module}.{member}" if f"{module}.{member}" in files else module
            for module, member in imports_of(ast.parse(path.read_text()))
            if module in files
        }
        for name, path in files.items()
    }


def layer_of(module):
    return next(depth for depth, names in enumerate(LAYERS) if f"{module}.".split(".")[1] in names)


def test_no_file_imports_from_a_layer_above_it(graph):
    upward = [(name, other) for name, others in graph.items() for other in others if layer_of(other) < layer_of(name)]
    assert "penchant.kernels" in graph["penchant.models.bpr"] and upward == []


def test_there_is_no_circle_between_files(graph):
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)
