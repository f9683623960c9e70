"""Runs tasks where ``hydra.launcher`` says: in worker processes, on Slurm, or by another plugin."""

import os
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
from hydra.core.plugins import Plugins
from hydra.experimental.callback import Callback
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from ..config.compose import Composer
from ..tracking.runs import reason

Task = Callable[[], Any]
_CLUSTERS = {"SlurmLauncher": "slurm", "LocalLauncher": "local"}
_ANY_CLUSTER = "timeout_min cpus_per_task gpus_per_node tasks_per_node mem_gb nodes name"


class Launcher:
    """The launcher that a command chose. ``folder`` takes its logs."""

    def __init__(self, composer: Composer, words: Sequence[str], folder: Path) -> None:
        self._config, self._loader = deepcopy(composer.hydra_config(words)), composer.loader
        OmegaConf.set_readonly(self._config.hydra, False)
        self._config.hydra.sweep.dir = str(folder)
        settings: Any = OmegaConf.to_container(self._config.hydra.launcher, resolve=True)
        self._settings: dict[str, Any] = settings
        self._kind = self._settings.pop("_target_").rpartition(".")[2]
        self.shares_fate = self._kind == "JoblibLauncher"
        """Whether one worker's crash takes the other tasks down."""
        if self.shares_fate and self._settings["backend"] not in (None, "loky"):
            raise ValueError("hydra.launcher.backend must be loky: a fit needs its own process")

    def threads(self, tasks: int) -> int:
        """Return how many threads each of so many tasks may use."""
        cores = joblib.cpu_count()
        if "n_jobs" in self._settings:
            return max(1, cores // min(joblib.effective_n_jobs(self._settings["n_jobs"]), tasks))
        return self._settings.get("cpus_per_task", cores) or 1

    def launch(self, tasks: Sequence[Task]) -> list[str]:
        """Return once no task is running, with the launcher's complaint about each, or ``""``."""
        try:
            if self._kind in _CLUSTERS:
                return self._on_cluster(tasks)
            self._in_workers(tasks) if self.shares_fate else self._by_plugin(tasks)
        except Exception as error:
            if os.environ.get("HYDRA_FULL_ERROR"):
                raise
            return [_first_line(error)] * len(tasks)
        return [""] * len(tasks)

    def _in_workers(self, tasks: Sequence[Task]) -> None:
        options = {k: int(v) if str(v).isdigit() else v for k, v in self._settings.items()}
        workers = min(joblib.effective_n_jobs(options["n_jobs"]), len(tasks))
        # Even one task gets a worker, so that its crash is not ours.
        options["n_jobs"] = 1 if options["n_jobs"] == 1 else max(2, workers)
        options["batch_size"] = 1 if options["batch_size"] == "auto" else options["batch_size"]
        joblib.Parallel(**options)(joblib.delayed(task)() for task in tasks)

    def _on_cluster(self, tasks: Sequence[Task]) -> list[str]:
        """Submit one array. Hydra's plugin would stop waiting at the first task that fails."""
        import submitit

        cluster, settings = _CLUSTERS[self._kind], dict(self._settings)
        setup = {"folder": settings.pop("submitit_folder")}
        if "max_num_timeout" in settings:
            setup[f"{cluster}_max_num_timeout"] = settings.pop("max_num_timeout")
        executor = submitit.AutoExecutor(cluster=cluster, **setup)
        shared = [*_ANY_CLUSTER.split(), "stderr_to_stdout"]
        executor.update_parameters(
            **{key if key in shared else f"{cluster}_{key}": v for key, v in settings.items()}
        )
        submitted = executor.submit_array([_Requeued(task) for task in tasks])
        try:
            errors = [job.exception() for job in submitted]
        except KeyboardInterrupt:
            for job in submitted:
                job.cancel(check=False)
            raise
        return [_first_line(error) if error else "" for error in errors]

    def _by_plugin(self, tasks: Sequence[Task]) -> None:
        def run(launched: DictConfig) -> None:
            tasks[launched.task]()

        no_callbacks: Any = Callback()
        context = HydraContext(self._loader, no_callbacks)
        plugin = Plugins.instance().instantiate_launcher(context, run, self._config)
        for outcome in plugin.launch([[f"+task={n}"] for n in range(len(tasks))], 0):
            _ = outcome.return_value  # Raises what the task raised.


@dataclass(frozen=True)
class _Requeued:
    """A task that submitit submits again when it is preempted or its time is up."""

    task: Task

    def __call__(self) -> None:
        self.task()

    def checkpoint(self) -> Any:
        import submitit

        return submitit.helpers.DelayedSubmission(self)


def _first_line(error: BaseException) -> str:
    return reason(error).strip().splitlines()[0]
