import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_framework_has_no_import_cycle():
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): file
        for file in (ROOT / "experiments").rglob("[!_]*.py")
    }
    graph = {name: set() for name in files}
    for name, file in files.items():
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level:
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                graph[name] |= {base, *(f"{base}.{alias.name}" for alias in node.names)} & {*files}
    order = list(TopologicalSorter(graph).static_order())  # It raises on a cycle.
    assert order.index("experiments.running.fitting") < order.index("experiments.cli")
