"""The claims of docs/architecture.md that a reading of the source can check."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

from ntdlab import losses, regularizers
from ntdlab.solvers.auto import STAGES

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(("ntdlab", *file.relative_to(ROOT).with_suffix("").parts))
    .replace("ntdlab.ntdlab", "ntdlab")
    .removesuffix(".__init__"): file
    for folder in ("ntdlab", "experiments")
    for file in (ROOT / folder).rglob("*.py")
    if "template" not in file.parts
}
REGULARIZERS = regularizers.CONSTRAINTS | regularizers.PENALTIES


def text(file):
    return file.read_text(encoding="utf-8")


def imports(name):
    """The project's modules that this one imports anywhere, even lazily or only for types."""
    package = name if FILES[name].name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(text(FILES[name]))):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield next((m for m in (f"{source}.{alias.name}", source) if m in FILES), "")


def test_there_is_no_import_cycle():
    graph = {name: set(imports(name)) - {""} for name in FILES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(FILES)


@pytest.mark.parametrize(
    ("home", "pattern"),
    [
        ("ntdlab.losses", r"\bbeta\s*(==|!=|<|>|in )"),
        ("ntdlab.losses", rf"isinstance\([^)]*\b({'|'.join(losses.BUILT_IN)})\b"),
        (
            "ntdlab.regularizers",
            rf"isinstance\([^)]*\b({'|'.join(REGULARIZERS)})\b",
        ),
        ("ntdlab.driver.plan", r"isinstance\([^)]*\bAuto\b"),
    ],
)
def test_only_its_home_knows_which_kind_an_object_is(home, pattern):
    library = [name for name in FILES if not name.startswith((home, "ntdlab.experiments"))]
    assert not [name for name in library if re.search(pattern, text(FILES[name]))]


def test_solvers_never_import_a_network():
    solvers = [name for name in FILES if name.startswith("ntdlab.solvers")]
    networks = {f"ntdlab.models.{name}" for name in ("cp", "tucker", "train")}
    assert not networks & {module for name in solvers for module in imports(name)}


def test_the_docs_name_every_folder_and_every_stage():
    page = text(ROOT / "docs/architecture.md")
    folders = {
        name.split(".")[1] for name, f in FILES.items() if len(f.relative_to(ROOT).parts) > 2
    }
    assert not [folder for folder in folders - {"experiments"} if f"`{folder}/`" not in page]
    assert not [stage for stage in STAGES if f"`{stage}`" not in text(ROOT / "docs/algorithms.md")]
