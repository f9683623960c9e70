"""The requests that a run makes of MLflow. A fault is reported, and never costs a fit."""

import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .store import client_of, opened, store_uri, without_passwords

PARENT_TAG = "mlflow.parentRunId"
DESCRIPTION_TAG = "mlflow.note.content"
PAUSE_SECONDS = 30.0
"""How long a store that gave no answer is left alone, since each try may wait for a timeout."""


class Point(NamedTuple):
    """A metric's value at a step, and when it was reached, in seconds since 1970."""

    metric: str
    value: float
    step: int
    time: float


@dataclass
class Tracker:
    """One MLflow experiment. A request that fails returns None or False, and the next is tried."""

    uri: str
    project: str
    results: Path
    experiment_id: str = ""
    paused_until: float = 0.0
    reported: set[str] = field(default_factory=set)

    @classmethod
    def connect(cls, results: Path, project: str) -> "Tracker":
        """Open the store, making or mending it as needed, and the experiment ``project``."""
        results.mkdir(exist_ok=True)
        tracker = cls(store_uri(results), project, results)
        tracker._request(lambda client: True)
        return tracker

    def of_project(self, project: str) -> "Tracker":
        """Return the tracker of an experiment in the same store."""
        return self if project == self.project else self.connect(self.results, project)

    @property
    def online(self) -> bool:
        """Whether the store has been opened, and has not fallen silent since."""
        return bool(self.experiment_id) and time.time() >= self.paused_until

    def try_again(self) -> None:
        """End the pause after a fault."""
        self.paused_until = 0.0

    def start(self, name: str, tags: Mapping[str, str], started: float) -> str | None:
        """Create a run and return its id."""

        def create(client: Any) -> str:
            run = client.create_run(self.experiment_id, int(started * 1000), dict(tags), name)
            return run.info.run_id

        return self._request(create)

    def log(
        self,
        run_id: str | None,
        points: Iterable[Point] = (),
        tags: Mapping[str, str] | None = None,
        parameters: Mapping[str, Any] | None = None,
    ) -> bool:
        """Log in one batch, which may be sent twice. An infinite value becomes a tag."""

        def send(client: Any) -> bool:
            from mlflow.entities import Metric, Param, RunTag

            metrics, texts = [], dict(tags or {})
            for key, value, step, when in points:
                if math.isfinite(value):
                    metrics.append(Metric(key, float(value), int(when * 1000), int(step)))
                elif math.isinf(value):
                    texts[key] = str(value)
            settings = [Param(key, str(value)) for key, value in (parameters or {}).items()]
            client.log_batch(run_id, metrics, settings, [RunTag(*tag) for tag in texts.items()])
            return True

        return bool(run_id and self._request(send))

    def upload(self, run_id: str | None, file: Path, folder: str | None = None) -> bool:
        """Copy a file into the run's artifacts."""

        def send(client: Any) -> bool:
            client.log_artifact(run_id, str(file), folder)
            return True

        return bool(run_id and self._request(send, f" for {file.name}"))

    def set_status(self, run_id: str | None, status: str, ended: float | None = None) -> bool:
        """Mark a run RUNNING, FINISHED, FAILED or KILLED."""

        def send(client: Any) -> bool:
            client.set_terminated(run_id, status, ended and int(ended * 1000))
            return True

        return bool(run_id and self._request(send))

    def retire(self, run_id: str | None) -> None:
        """Move a superseded attempt to MLflow's deleted runs, from where it can be restored."""
        if run_id and not self.lacks(run_id):
            self._request(lambda client: client.delete_run(run_id))

    def lacks(self, run_id: str) -> bool:
        """Say whether the store answers that it has no such run, or only a deleted one."""
        return self.search(f"attributes.run_id = '{run_id}'") == {}

    def search(self, condition: str) -> dict[str, dict[str, str]] | None:
        """Return the tags, by id, of the runs that meet a search ``condition``, newest first."""
        runs = self._request(lambda client: client.search_runs([self.experiment_id], condition))
        return None if runs is None else {run.info.run_id: run.data.tags for run in runs}

    @contextmanager
    def fetch(self, run_id: str) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yield a temporary copy of a run's artifacts, and its tags."""
        if not self.online:
            raise ValueError(f"run {run_id} cannot be fetched while the tracking store is down")
        with tempfile.TemporaryDirectory() as folder:
            with client_of(self.uri) as client:
                from mlflow.exceptions import MlflowException

                try:
                    tags = client.get_run(run_id).data.tags
                    client.download_artifacts(run_id, "", folder)
                except MlflowException as error:
                    reason = without_passwords(error.message)
                    raise ValueError(f"cannot fetch run {run_id}: {reason}") from None
            yield Path(folder), tags

    def _request(self, send: Callable[[Any], Any], about: str = "") -> Any:
        if time.time() < self.paused_until:
            return None
        try:
            self.experiment_id = self.experiment_id or self._experiment()
            with client_of(self.uri) as client:
                return send(client)
        except Exception as error:
            if _is_silence(error):
                self.paused_until, about = time.time() + PAUSE_SECONDS, ""
            if about not in self.reported:
                self.reported.add(about)
                reason = without_passwords(str(error) or type(error).__name__).splitlines()[0]
                print(f"ntdlab: MLflow tracking failed{about}: {reason[:300]}", file=sys.stderr)
            return None

    def _experiment(self) -> str:
        with opened(self.results) as artifacts, client_of(self.uri) as client:
            if (experiment := client.get_experiment_by_name(self.project)) is None:
                return client.create_experiment(self.project, artifacts)
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
                print(f"Restored the deleted MLflow experiment {self.project!r}.", file=sys.stderr)
            return experiment.experiment_id


def _is_silence(error: BaseException | None) -> bool:
    """Say whether a request got no answer at all, as opposed to a refusal."""
    import requests

    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return True
    return error is not None and _is_silence(error.__cause__ or error.__context__)
