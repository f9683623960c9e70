"""Import a package that only one of the extras installs."""

from importlib import import_module
from typing import Any


def import_extra(module: str, extra: str) -> Any:
    """Return ``module``, or raise an ImportError that names the ``extra`` which installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {module}: install ntdlab with its {extra} extra, ntdlab[{extra}]"
        ) from error
