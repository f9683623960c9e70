"""The user's own source files that a run depends on."""

import ast
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def source_files(targets: Iterable[str]) -> dict[str, Path]:
    """Return, by module, the files that define these dotted names and all that those import.

    The imports are read from the source, so every process gets the same answer. They are not
    followed into ntdlab, nor into an installed package other than a target's own.
    """
    pending = list(targets)
    own = {name.partition(".")[0] for name in pending}
    found: dict[str, Path] = {}
    while pending:
        name = pending.pop()
        for module, file in _modules_along(name):
            installed = "site-packages" in file.parts or any(map(file.is_relative_to, _INSTALLED))
            if installed and name.partition(".")[0] not in own:
                break
            if module not in found:
                found[module] = file
                package = module if file.stem == "__init__" else module.rpartition(".")[0]
                pending += _imports(file.read_bytes(), package) if file.suffix == ".py" else []
    return dict(sorted(found.items()))


def _modules_along(name: str) -> Iterator[tuple[str, Path]]:
    """Yield the files of ``a``, ``a.b`` and ``a.b.c``, as far as those are modules."""
    module, *rest = name.split(".")
    if module in ("ntdlab", "__main__") or module in sys.stdlib_module_names:
        return
    spec = find_spec(module)
    while spec is not None:
        if spec.has_location and spec.origin:
            yield module, Path(spec.origin)
        if not rest or spec.submodule_search_locations is None:
            return
        module += f".{rest[0]}"
        spec = PathFinder.find_spec(rest.pop(0), list(spec.submodule_search_locations))


@cache
def _imports(source: bytes, package: str) -> list[str]:
    names = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names
