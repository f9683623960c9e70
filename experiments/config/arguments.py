"""From settings, which are plain text and numbers, to the arguments of `ntdlab.decompose`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import ntdlab
from ntdlab.regularizers import CONSTRAINTS, PENALTIES

from .schema import Component, Config, Initializer
from .targets import built, located

_AS_THEY_ARE = "seed restarts max_iter max_seconds tol stop momentum rotation prior allow_negative"


def decompose_options(config: Config) -> dict[str, Any]:
    """Return every keyword argument but the mask, the progress bar and the callback."""
    frozen = config.frozen if isinstance(config.frozen, list) else [config.frozen]
    return {name: getattr(config, name) for name in _AS_THEY_ARE.split()} | {
        "theta": config.model.theta,
        "core_rank": config.model.core_rank,
        "structure": _by_block(config.model.structure, _structure),
        "loss": chosen(config.loss) if config.loss.beta is None else config.loss.beta,
        "solver": chosen(config.solver),
        "init": _start(config.initializer),
        "absent": config.dataset.absent,
        "constraints": _by_block(config.constraints, partial(_regularizer, CONSTRAINTS)),
        "penalties": _by_block(config.penalties, partial(_regularizer, PENALTIES)),
        "l1": _by_block(config.l1, float),
        "l2": _by_block(config.l2, float),
        "frozen": tuple(map(_block, frozen)),
        "scaling": _scaling(config.scaling),
    }


def chosen(component: Component) -> Any:
    """Return a built-in choice's name, or the user's own object."""
    if component._target_ is None:
        return component.name
    return built(component._target_, component.parameters, isinstance(component, Initializer))


def input_files(config: Config) -> list[Path]:
    """Return the files, other than the dataset's, that the fit depends on."""
    files = [Path(spec["path"]) for spec in config.model.structure.values()]
    return [*files, _saved(config.initializer.path)] if config.initializer.path else files


def _saved(path: str) -> Path:
    return Path(path) / "fit.npz" if Path(path).is_dir() else Path(path)


def _start(initializer: Initializer) -> Any:
    if initializer.path is None:
        return chosen(initializer)
    if initializer.name not in ("saved", "auto"):
        raise ValueError(f"initializer.path needs initializer=saved, not {initializer.name}")
    return ntdlab.load(_saved(initializer.path))


def _block(key: Any) -> Any:
    return int(key) if str(key).lstrip("-").isdigit() else key


def _by_block(settings: Any, build: Any) -> Any:
    if not isinstance(settings, Mapping):
        return None if settings is None else build(settings)
    return {_block(key): build(value) for key, value in settings.items()} or None


def _regularizer(built_in: Mapping[str, type], spec: Any) -> Any:
    """Build ``simplex``, ``{kind: simplex, axis: 1}`` or ``{kind: my_module.MyConstraint}``."""
    options = dict(spec) if isinstance(spec, Mapping) else {"kind": spec}
    kind = str(options.pop("kind", ""))
    known = {name.lower(): each for name, each in built_in.items()}
    found = located(kind) if "." in kind else known.get(kind.lower().replace("_", ""))
    if found is None:
        raise ValueError(f"the kind is one of {', '.join(known)} or module.Class, not {kind!r}")
    return found(**{k: tuple(v) if isinstance(v, list) else v for k, v in options.items()})


def _structure(spec: Mapping[str, str]) -> Any:
    from ntdlab.models import Dictionary, Templates

    kinds = {"dictionary": Dictionary, "templates": Templates}
    if not isinstance(spec, Mapping) or set(spec) != {"kind", "path"} or spec["kind"] not in kinds:
        raise ValueError("write model.structure.MODE={kind:dictionary or templates,path:FILE}")
    return kinds[spec["kind"]](ntdlab.read(spec["path"]))


def _scaling(spec: Any) -> Any:
    return ntdlab.Scaling(**spec) if isinstance(spec, Mapping) else spec
