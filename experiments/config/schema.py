"""The types of the settings in conf/. Unknown keys and wrong types are refused against these."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from omegaconf import OmegaConf

from ntdlab.checks.arguments import number

from ..datasets import Dataset
from .targets import check_parameters, located, metric_function, nested_targets

COMPONENTS = ("model", "initializer", "solver", "loss")


@dataclass
class Component:
    """A built-in choice by ``name``, or the user's own by ``_target_``, with its ``parameters``."""

    name: str
    _target_: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass
class Model(Component):
    """A model of `ntdlab.decompose`. With ``unfold`` it gets the data as features x samples."""

    rank: Any = None
    theta: float | None = None
    unfold: bool = False
    core_rank: int | None = None
    structure: dict[Any, Any] = field(default_factory=dict)


@dataclass
class Initializer(Component):
    path: str | None = None


@dataclass
class Loss(Component):
    beta: float | None = None


@dataclass
class Selection:
    method: str | None
    ranks: Any
    share: float | None
    pattern: str | None = None


@dataclass
class Hide:
    pattern: str = "auto"
    mode: Any = None


@dataclass
class Trust:
    mode: Any = None
    residuals: bool = True
    core_consistency: bool = True
    leverage: bool = False
    split_half: bool = False
    bootstrap: int = 0
    consensus: int = 0
    new_samples: str | None = None


@dataclass
class Dask:
    address: str | None
    chunks: Any


@dataclass
class Config:
    """One command's settings; conf/config.yaml has the defaults and says what each one does."""

    dataset: Dataset
    model: Model
    initializer: Initializer
    solver: Component
    loss: Loss
    seed: int
    restarts: int
    max_iter: int | None
    max_seconds: float | None
    tol: float | None
    stop: str
    momentum: bool | None
    rotation: Any
    prior: str | None
    allow_negative: bool
    progress: bool | None
    frozen: Any
    l1: Any
    l2: Any
    penalties: Any
    constraints: Any
    scaling: Any
    device: str | None
    dask: Dask
    holdout: float
    selection: Selection
    metrics: dict[str, Any]
    best_by: str | None
    maximize: bool | None
    name: str | None
    project: str
    pictures: bool | None
    checkpoint_seconds: float
    quick: bool
    redraw: str | None
    repeat: str | None
    resume: bool
    hide: Hide = field(default_factory=Hide)
    trust: Trust = field(default_factory=Trust)
    experiment: dict[str, Any] = field(default_factory=dict)


def typed(settings: Any) -> Config:
    """Check nested ``settings`` against the schema, whose dataset part is the dataset's class."""
    schema = OmegaConf.structured(Config)
    schema.dataset = dataset_class(settings)
    resolved: Any = OmegaConf.to_container(OmegaConf.create(settings), resolve=True)
    for group in COMPONENTS:
        if resolved[group].get("_target_"):
            ours = {"name", "_target_"} | (
                set(Model.__annotations__) if group == "model" else set()
            )
            given = {
                key: resolved[group].pop(key) for key in list(resolved[group]) if key not in ours
            }
            check_parameters(group, resolved[group]["_target_"], given)
            resolved[group]["parameters"] = given
    config = OmegaConf.to_object(
        OmegaConf.unsafe_merge(schema, OmegaConf.create(literal(resolved)))
    )
    assert isinstance(config, Config)
    number(config.holdout, "holdout, the share of cells to hide,", most=0.99)
    for name, metric in config.metrics.items():
        metric_function(name, metric)
    return config


def dataset_class(settings: Mapping[str, Any]) -> type[Dataset]:
    """Return the class that ``dataset._target_`` names."""
    target = settings["dataset"].get("_target_")
    dataset = target and located(target)
    if not (isinstance(dataset, type) and issubclass(dataset, Dataset)):
        raise TypeError("dataset._target_ must name a subclass of ntdlab.experiments.Dataset")
    return dataset


def as_settings(config: Config) -> dict[str, Any]:
    """Return the nested settings as they are typed, so that a parameter is ``solver.power``."""
    settings = asdict(config)
    for section in map(settings.__getitem__, COMPONENTS):
        section |= section.pop("parameters")
        if section["_target_"] is None:
            del section["_target_"]
        else:
            for unused in {"path", "beta"} & {key for key in section if section[key] is None}:
                del section[unused]
    return settings


def targets(config: Config) -> list[str]:
    """Return the dotted names of all the classes and functions that the settings call for."""
    named = list(config.metrics.values())
    for by_block in config.constraints, config.penalties:
        named += by_block.values() if isinstance(by_block, Mapping) else [by_block]
    named += [kind.get("kind") for kind in named if isinstance(kind, Mapping)]
    found = [name for name in named if isinstance(name, str) and "." in name]
    return [*found, *nested_targets(as_settings(config))]


def literal(value: Any) -> Any:
    """Return settings in which OmegaConf takes no text for an interpolation."""
    if isinstance(value, Mapping):
        return {key: literal(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return list(map(literal, value))
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value
