"""Where MLflow keeps the runs: a server, or an SQLite file that we make, move and upgrade."""

import logging
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock

QUIET_AND_PROMPT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "5",
}


def store_uri(results: Path) -> str:
    """Return MLFLOW_TRACKING_URI, or else the address of the SQLite store in ``results``."""
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(results / "mlflow.db")


def without_passwords(text: str) -> str:
    """Return ``text`` without the user and the password of any address in it."""
    return re.sub(r"://[^/\s]*@", "://", text)


@contextmanager
def mlflow_defaults() -> Iterator[None]:
    """Give MLflow our defaults for the length of the block. It reads them at each request."""
    added = {key: value for key, value in QUIET_AND_PROMPT.items() if key not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for key in added:
            os.environ.pop(key, None)


@contextmanager
def client_of(uri: str) -> Iterator[Any]:
    """Yield the ``MlflowClient`` of a store."""
    with mlflow_defaults():
        yield _client(uri)


@cache
def _client(uri: str) -> Any:
    from mlflow import MlflowClient

    logging.getLogger("urllib3").setLevel(logging.ERROR)
    return MlflowClient(uri)


@contextmanager
def opened(results: Path) -> Iterator[str | None]:
    """Make the store fit for use, and yield where its artifacts go; None leaves that to a server.

    No other process opens the store meanwhile.
    """
    with FileLock(results / ".mlflow.lock"), mlflow_defaults():
        if os.environ.get("MLFLOW_TRACKING_URI"):
            yield None
            return
        database, artifacts = results / "mlflow.db", (results / "mlartifacts").as_uri()
        checked = results / ".mlflow.version"
        if not database.exists():
            _create(database, artifacts)
        elif not checked.exists() or checked.read_text() != _versions(database):
            _upgrade(database)
        checked.write_text(_versions(database))
        _follow_move(database, artifacts)
        yield artifacts


def _sqlite_uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()


def _schema(database: Path) -> str:
    with closing(sqlite3.connect(database, timeout=30)) as connection:
        return connection.execute("SELECT version_num FROM alembic_version").fetchone()[0]


def _versions(database: Path) -> str:
    return f"MLflow {metadata.version('mlflow')}, schema {_schema(database)}"


@contextmanager
def _draft_of(database: Path) -> Iterator[Path]:
    """Yield a temporary name to migrate under: a migration cut short leaves a broken file."""
    with tempfile.TemporaryDirectory(dir=database.parent, prefix=".mlflow-") as folder:
        yield Path(folder) / database.name


def _create(database: Path, artifacts: str) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with _draft_of(database) as draft:
        SqlAlchemyStore(_sqlite_uri(draft), artifacts).engine.dispose()
        draft.rename(database)


def _upgrade(database: Path) -> None:
    """Migrate a copy of the store. If that changed its schema, use it, and keep the original."""
    from mlflow.db import commands

    with _draft_of(database) as draft:
        with closing(sqlite3.connect(database)) as old, closing(sqlite3.connect(draft)) as new:
            old.backup(new)
        try:
            commands.main(["upgrade", _sqlite_uri(draft)], standalone_mode=False)
        except Exception as error:
            raise ValueError(
                f"{database} is unchanged: this MLflow cannot migrate it. If a newer one wrote it, "
                f"upgrade MLflow. {error}"
            ) from error
        if _schema(draft) != _schema(database):
            kept = database.with_name(f"mlflow.{_schema(database)}.db")
            shutil.copy2(database, kept)
            shutil.copymode(database, draft)
            draft.replace(database)
            print(f"Upgraded the store of an older MLflow; {kept} is as it was.", file=sys.stderr)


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
