"""The user's own classes and functions, which settings name by ``_target_``."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from hydra.utils import get_object


class UnknownSettingError(ValueError):
    """A setting that nothing takes; ``key`` is its dotted name."""

    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


def located(target: str) -> Any:
    """Import the object with this dotted name."""
    try:
        return get_object(target)
    except (ImportError, ValueError) as error:
        cause = error.__cause__ or error
        absent = isinstance(cause, ModuleNotFoundError) and f"{target}.".startswith(
            f"{cause.name}."
        )
        advice = (
            "; a module of yours belongs in the working folder, or that of --config-dir" * absent
        )
        raise ImportError(f"cannot import {target}: {cause}{advice}") from error


def built(target: str, parameters: Mapping[str, Any], called_later: bool = False) -> Any:
    """Return ``target(**parameters)``. A function that is ``called_later`` only gets them bound."""
    found = located(target)
    arguments = {key: _nested(value) for key, value in parameters.items() if key != "_partial_"}
    if inspect.isclass(found) or not (called_later or parameters.get("_partial_")):
        return found(**arguments) if callable(found) else found
    return partial(found, **arguments) if arguments else found


def _nested(value: Any) -> Any:
    if not isinstance(value, Mapping) or "_target_" not in value:
        return value
    return built(value["_target_"], {key: value[key] for key in value if key != "_target_"})


def nested_targets(settings: Any) -> Iterator[str]:
    """Yield every ``_target_`` in nested settings."""
    if isinstance(settings, Mapping):
        for key, value in settings.items():
            yield from [value] if key == "_target_" else nested_targets(value)


def parameter_names(target: str) -> list[str] | None:
    """Return the keyword arguments that ``target`` takes, or None if it takes any."""
    found = located(target)
    taken = inspect.signature(found).parameters.values() if callable(found) else ()
    return None if any(p.kind is p.VAR_KEYWORD for p in taken) else [p.name for p in taken]


def check_parameters(section: str, target: str, parameters: Mapping[str, Any]) -> None:
    """Refuse a parameter that ``target`` does not take."""
    known = parameter_names(target)
    for key in parameters if known is not None else ():
        if key not in [*(known or ()), "_partial_"]:
            close = difflib.get_close_matches(key, known or (), n=1)
            hint = f"did you mean {section}.{close[0]}?" if close else f"{target} does not take it"
            key = f"{section}.{key}"
            raise UnknownSettingError(f"there is no setting {key}; {hint}", key)


def metric_function(name: str, metric: Any) -> Callable[[Any, Any], float]:
    """Return the function of ``metrics.NAME``: a dotted name, or a mapping with a ``_target_``."""
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"a metric's name is made of letters, digits and _, not {name!r}")
    parameters = dict(metric) if isinstance(metric, Mapping) else {"_target_": metric}
    if not isinstance(target := parameters.pop("_target_", None), str):
        raise ValueError(f"write metrics.{name}=module.function")
    check_parameters(f"metrics.{name}", target, parameters)
    if not callable(function := built(target, parameters, called_later=True)):
        raise TypeError(f"metrics.{name} must be a function of (fit, data); {target} is not")
    return function
