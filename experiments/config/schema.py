"""The types of the settings in conf/. Unknown keys and wrong types are refused against these."""

from dataclasses import dataclass, field
from typing import Any

from hydra.utils import get_class
from omegaconf import OmegaConf

from ntdlab.checks.arguments import number

from ..datasets import Dataset


@dataclass
class Model:
    """A model of `ntdlab.decompose`. With ``unfold`` it gets the data as features x samples."""

    name: str
    rank: Any = None
    theta: float | None = None
    unfold: bool = False
    core_rank: int | None = None
    structure: dict[Any, Any] = field(default_factory=dict)


@dataclass
class Initializer:
    name: str
    path: str | None = None


@dataclass
class Solver:
    name: str


@dataclass
class Loss:
    name: str
    beta: float | None = None


@dataclass
class Selection:
    method: str | None
    ranks: Any
    share: float | None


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
    solver: Solver
    loss: Loss
    seed: int
    restarts: int
    max_iter: int | None
    max_seconds: float | None
    tol: float | None
    stop: str
    momentum: bool | None
    allow_negative: bool
    progress: bool | None
    frozen: Any
    l1: Any
    l2: Any
    constraints: Any
    scaling: Any
    device: str | None
    dask: Dask
    holdout: float
    selection: Selection
    best_by: str | None
    name: str | None
    project: str
    pictures: bool | None
    checkpoint_seconds: float
    quick: bool
    redraw: str | None
    repeat: str | None
    resume: bool
    experiment: dict[str, Any] = field(default_factory=dict)


def typed(settings: Any) -> Config:
    """Check nested ``settings`` against the schema, whose dataset part is the dataset's class."""
    target = settings["dataset"].get("_target_")
    if target is None or not issubclass(dataset := get_class(target), Dataset):
        raise TypeError("dataset._target_ must name a subclass of ntdlab.experiments.Dataset")
    schema = OmegaConf.structured(Config)
    schema.dataset = dataset
    config = OmegaConf.to_object(OmegaConf.unsafe_merge(schema, OmegaConf.create(settings)))
    assert isinstance(config, Config)
    number(config.holdout, "holdout, the share of cells to hide,", most=0.99)
    return config
