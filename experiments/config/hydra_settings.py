"""Which of Hydra's own settings ntdlab obeys. Any other is refused, so that none is ignored."""

from collections.abc import Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf

from ..tracking.runs import flattened

SEARCH_SETTINGS = ("sampler", "n_trials", "n_jobs", "seed")
_OBEYED = ("mode", "searchpath", "launcher", "sweeper.params", "sweeper._target_")
_SET_BY_HYDRA = ("runtime", "overrides", "job.override_dirname", "job.config_name")
_ADVICE = {
    "run": "runs go to results/ in the working folder, and name=NAME names one",
    "sweep": "sweeps go to results/ in the working folder, and name=NAME names one",
    "job.name": "name=NAME names a run",
    "sweeper.direction": "best_by=METRIC and maximize=true set the goal of a search",
}


def is_search(hydra: DictConfig) -> bool:
    """Say whether the sweeper is Optuna's."""
    return "n_trials" in hydra.sweeper


def refuse_ignored(hydra: DictConfig, default: DictConfig) -> None:
    """Raise if ``hydra`` differs from ``default`` in a setting that would have no effect."""
    search = [f"sweeper.{key}" for key in (*SEARCH_SETTINGS, "max_batch_size")] * is_search(hydra)
    if not search and hydra.sweeper.get("_target_") != default.sweeper._target_:
        raise ValueError("hydra/sweeper is basic or optuna; ntdlab runs no other")
    given, expected = (flattened(_unresolved(node)) for node in (hydra, default))
    for key in given | expected:
        if given.get(key) != expected.get(key) and not _under(
            key, *_OBEYED, *_SET_BY_HYDRA, *search
        ):
            advice = next(
                (text for start, text in _ADVICE.items() if _under(key, start)),
                "it obeys hydra.mode, hydra.searchpath, the launcher and the sweeper",
            )
            raise ValueError(f"ntdlab would ignore hydra.{key}: {advice}")
    for key in hydra.sweeper.params or {}:
        if key.lstrip("+").startswith("hydra"):
            raise ValueError(f"{key} cannot be swept: set it outside hydra.sweeper.params")


def _under(key: str, *starts: str) -> bool:
    return any(f"{key}.".startswith(f"{start}.") for start in starts)


def _unresolved(node: DictConfig) -> Mapping[str, Any]:
    plain: Any = OmegaConf.to_container(node)
    return plain
