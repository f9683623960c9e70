"""Everything that touches MLflow. A fault in the store is reported and never costs a fit."""

import logging
import math
import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

QUIET_AND_PROMPT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
}
PARENT_TAG = "mlflow.parentRunId"
Point = tuple[str, float, int]


@dataclass
class Tracker:
    """One MLflow experiment. After a fault ``online`` is false and writes do nothing."""

    uri: str
    experiment_id: str = ""
    online: bool = True

    @classmethod
    def connect(cls, results: Path, project: str) -> "Tracker":
        """Open the store, making or mending it as needed, and the experiment ``project``."""
        from filelock import FileLock

        results.mkdir(exist_ok=True)
        tracker = cls(store_uri(results))
        with tracker._guarded(), FileLock(results / ".mlflow.lock"):
            location = None
            if not os.environ.get("MLFLOW_TRACKING_URI"):
                location = (results / "mlartifacts").as_uri()
                if not (results / "mlflow.db").exists():
                    _create_store(results / "mlflow.db", location)
                _follow_move(results / "mlflow.db", location)
            client = _client(tracker.uri)
            if (experiment := client.get_experiment_by_name(project)) is None:
                tracker.experiment_id = client.create_experiment(project, location)
            else:
                tracker.experiment_id = experiment.experiment_id
                if experiment.lifecycle_stage == "deleted":
                    client.restore_experiment(experiment.experiment_id)
                    print(f"Restored the deleted MLflow experiment {project!r}.", file=sys.stderr)
        return tracker

    def start(self, name: str, params: Mapping[str, Any], tags: Mapping[str, str]) -> str | None:
        """Create a run and return its id."""
        if self.online:
            with self._guarded():
                client = _client(self.uri)
                from mlflow.entities import Param

                run_id = client.create_run(self.experiment_id, tags=tags, run_name=name).info.run_id
                client.log_batch(run_id, params=[Param(k, str(v)) for k, v in params.items()])
                return run_id
        return None

    def log(self, run_id: str | None, points: Iterable[Point], tags: Mapping[str, str]) -> None:
        """Log ``(metric, value, step)`` points and tags in one batch. Infinity becomes a tag."""
        if run_id and self.online:
            from mlflow.entities import Metric, RunTag

            now, metrics, tags = int(time.time() * 1000), [], dict(tags)
            for key, value, step in points:
                if math.isfinite(value):
                    metrics.append(Metric(key, float(value), now, int(step)))
                elif math.isinf(value):
                    tags[key] = str(value)
            with self._guarded():
                _client(self.uri).log_batch(
                    run_id, metrics, tags=[RunTag(key, text) for key, text in tags.items()]
                )

    def upload(self, run_id: str | None, files: Iterable[Path]) -> None:
        """Copy files into the run's artifacts."""
        if run_id and self.online:
            with self._guarded():
                for file in files:
                    _client(self.uri).log_artifact(run_id, str(file))

    def set_status(self, run_id: str | None, status: str) -> None:
        """Mark a run RUNNING, FINISHED, FAILED or KILLED."""
        if run_id and self.online:
            with self._guarded():
                _client(self.uri).set_terminated(run_id, status)

    def retire(self, run_id: str | None) -> None:
        """Move a superseded attempt to MLflow's deleted runs, from where it can be restored."""
        if run_id and self.is_active(run_id):
            with self._guarded():
                _client(self.uri).delete_run(run_id)

    def is_active(self, run_id: str | None) -> bool:
        """Say whether this store holds the run, undeleted."""
        return bool(run_id and self.latest(f"attributes.run_id = '{run_id}'"))

    def latest(self, condition: str) -> str | None:
        """Return the id of the newest run that meets an MLflow search ``condition``."""
        if self.online:
            with self._guarded():
                runs = _client(self.uri).search_runs([self.experiment_id], condition, max_results=1)
                return runs[0].info.run_id if runs else None
        return None

    @contextmanager
    def fetch(self, run_id: str) -> Iterator[tuple[Path, dict[str, str]]]:
        """Yield a temporary copy of a run's artifacts, and its tags."""
        if not self.online:
            raise ValueError(f"run {run_id} cannot be fetched while the tracking store is down")
        from mlflow.exceptions import MlflowException

        with tempfile.TemporaryDirectory() as folder:
            try:
                tags = _client(self.uri).get_run(run_id).data.tags
                _client(self.uri).download_artifacts(run_id, "", folder)
            except MlflowException as error:
                raise ValueError(f"cannot fetch run {run_id}: {error.message}") from None
            yield Path(folder), tags

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.online = False
            reason = str(error).splitlines()[0][:300] if str(error) else type(error).__name__
            print(
                f"ntdlab: MLflow tracking failed; results are still saved in the run's folder.\n"
                f"  {reason}",
                file=sys.stderr,
            )


def load_runs(project: str = "ntdlab", results: str | Path = "results") -> "pd.DataFrame":
    """Return a row per tracked run, newest first: its id, name, status, settings and metrics."""
    import pandas as pd

    results = Path(results).resolve()
    if not os.environ.get("MLFLOW_TRACKING_URI") and not (results / "mlflow.db").exists():
        raise FileNotFoundError(f"no runs have been tracked in {results}")
    client = _client(store_uri(results))
    if (experiment := client.get_experiment_by_name(project)) is None:
        raise ValueError(f"there is no MLflow experiment {project!r}")
    runs = page = client.search_runs([experiment.experiment_id])
    while page.token:
        page = client.search_runs([experiment.experiment_id], page_token=page.token)
        runs = [*runs, *page]
    table = pd.DataFrame(
        run.data.params
        | run.data.metrics
        | {key: text for key, text in run.data.tags.items() if not key.startswith("mlflow.")}
        for run in runs
    )
    for column in table.select_dtypes(exclude="number"):
        values = table[column].replace("None", None)
        numbers = pd.to_numeric(values, errors="coerce")
        table[column] = numbers if numbers.count() == values.count() else values
    identity = pd.DataFrame(
        {
            "run_id": [run.info.run_id for run in runs],
            "run_name": [run.info.run_name for run in runs],
            "status": [run.info.status for run in runs],
            "parent_id": [run.data.tags.get(PARENT_TAG) for run in runs],
            "started": pd.to_datetime([run.info.start_time for run in runs], unit="ms", utc=True),
        }
    )
    return identity.join(table)


def store_uri(results: Path) -> str:
    """Return MLFLOW_TRACKING_URI, or else the address of the SQLite store in ``results``."""
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(results / "mlflow.db")


def _sqlite_uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def _configure() -> None:
    for key, value in QUIET_AND_PROMPT.items():
        os.environ.setdefault(key, value)
    logging.getLogger("urllib3").setLevel(logging.ERROR)


@cache
def _client(uri: str) -> Any:
    _configure()
    from mlflow import MlflowClient

    return MlflowClient(uri)


def _create_store(database: Path, artifacts: str) -> None:
    """Migrate under a temporary name: an interrupted migration leaves a file that never opens."""
    _configure()
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with tempfile.TemporaryDirectory(dir=database.parent, prefix=".mlflow-") as folder:
        draft = Path(folder) / database.name
        SqlAlchemyStore(_sqlite_uri(draft), artifacts).engine.dispose()
        draft.rename(database)


def _follow_move(database: Path, artifacts: str) -> None:
    """Point the store's absolute artifact addresses at where its folder now lies."""
    with closing(sqlite3.connect(database, timeout=30)) as connection, connection:
        known = connection.execute("SELECT DISTINCT artifact_location FROM experiments")
        for (old,) in known.fetchall():
            root, found, _ = old.rpartition("/mlartifacts")
            if found and old.startswith("file:") and root + found != artifacts:
                for table, column in ("experiments", "artifact_location"), ("runs", "artifact_uri"):
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE instr({column}, :old) = 1",
                        {"old": root + found, "new": artifacts},
                    )
