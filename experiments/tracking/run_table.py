"""The tracked runs as one table."""

import os
from pathlib import Path

import pandas as pd

from .store import client_of, opened, store_uri
from .tracker import PARENT_TAG


def load_runs(project: str = "ntdlab", results: str | Path = "results") -> pd.DataFrame:
    """Return a row per tracked run, newest first: its id, name, status, settings and metrics."""
    results = Path(results).resolve()
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        if not (results / "mlflow.db").exists():
            raise FileNotFoundError(f"no runs have been tracked in {results}")
        if os.access(results, os.W_OK):
            with opened(results):
                pass
    with client_of(store_uri(results)) as client:
        if (experiment := client.get_experiment_by_name(project)) is None:
            raise ValueError(f"there is no MLflow experiment {project!r}")
        runs = page = client.search_runs([experiment.experiment_id])
        while page.token:
            page = client.search_runs([experiment.experiment_id], page_token=page.token)
            runs = [*runs, *page]
    identity = pd.DataFrame(
        {
            "run_id": [run.info.run_id for run in runs],
            "name": [run.info.run_name for run in runs],
            "run_name": [run.info.run_name for run in runs],
            "status": [run.info.status for run in runs],
            "parent_id": [run.data.tags.get(PARENT_TAG) for run in runs],
            "started": pd.to_datetime([run.info.start_time for run in runs], unit="ms", utc=True),
        }
    )
    table = pd.DataFrame(
        run.data.params
        | run.data.metrics
        | {key: text for key, text in run.data.tags.items() if not key.startswith("mlflow.")}
        for run in runs
    ).drop(columns=identity.columns, errors="ignore")
    is_fit = ~identity.run_id.isin(identity.parent_id)
    for column in table.select_dtypes(exclude="number"):
        values = table[column].replace("None", None)
        numbers = pd.to_numeric(values, errors="coerce")
        # A parent may list the values that it swept, which must not turn its jobs' into text.
        deciding = is_fit if values[is_fit].count() else slice(None)
        table[column] = numbers if numbers[deciding].count() == values[deciding].count() else values
    return identity.join(table)
