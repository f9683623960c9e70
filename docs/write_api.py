"""Write docs/api.md from the docstrings of the public names."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from textwrap import fill
from typing import Any

MODULES = ["ntdlab"] + [
    f"ntdlab.{name}" for name in ("selection", "plots", "io", "datasets", "testing", "experiments")
]
HEADER = "# API reference\n\n`make api` writes this page from the docstrings."


def page() -> str:
    """Return the reference, with each object under the first module that exports it."""
    paragraphs, seen = [HEADER], set()
    for module in map(import_module, MODULES):
        paragraphs.append(f"## {module.__name__}")
        for name in module.__all__:
            if callable(thing := getattr(module, name)) and thing not in seen:
                seen.add(thing)
                paragraphs += [f"### {name}", *_describe(name, thing)]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _describe(name: str, thing: Any) -> Iterator[str]:
    if not (inspect.isclass(thing) and issubclass(thing, BaseException)):
        call = fill(name + _signature(thing), 100, subsequent_indent="    ")
        yield f"```text\n{call}\n```"
    yield _markdown(inspect.getdoc(thing) or "")
    if name == "Fit":  # its attributes are those of its base
        yield _markdown(inspect.getdoc(thing.__base__) or "").partition("\n\n")[2]
    if inspect.isclass(thing):
        yield "\n".join(_members(thing))


def _members(kind: type) -> Iterator[str]:
    """Yield a line for each documented member, with those of a base that is not public."""
    for owner in kind.__mro__:
        if owner is kind or (owner.__module__[:6] == "ntdlab" and not _is_public(owner)):
            for name, member in vars(owner).items():
                is_property = isinstance(member, property | cached_property)
                if name[0] != "_" and (is_property or inspect.isfunction(member)):
                    call = "" if is_property else _signature(member)
                    if text := " ".join((member.__doc__ or "").split()):
                        yield f"- `.{name}{call}`: {text}"


def _is_public(kind: type) -> bool:
    return any(kind.__name__ in import_module(name).__all__ for name in MODULES)


def _signature(function: Any) -> str:
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def _markdown(docstring: str) -> str:
    """Turn the indented entries of Args, Attributes and Raises into lists."""
    joined = re.sub(r"\n {8}", " ", docstring)
    listed = re.sub(r"\n {4}(\S.*?):", r"\n- `\1`:", re.sub(r"(?m)^(\w+:)$", r"\1\n", joined))
    return listed.replace("\n    ", "\n")


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
