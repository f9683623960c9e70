"""Serves the local store in MLflow's web interface, to the user who asked and nobody else."""

import secrets
import socket
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from .store import mlflow_defaults, without_passwords
from .tracker import Tracker

HOST = "127.0.0.1"
FIRST_PAGE = 100
"""How many runs MLflow lists before "Load more"."""
_ENTRANCE = """<!doctype html><script>
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
location.replace("/" + location.hash);
</script>"""
"""Takes the token out of the address, and has MLflow open on runs and not on its Assistant."""


def runs_page(tracker: Tracker, **view: str) -> str:
    """Return the address, from its ``#`` on, of a view of the table of runs."""
    query = urlencode({"workflowType": "machine_learning", **view}).replace("+", "%20")
    return f"#/experiments/{tracker.experiment_id}/runs?{query}"


def serve(tracker: Tracker, port: int | None) -> None:
    """Print a link to the table of runs, parents first, and serve it until interrupted."""
    if not tracker.online:
        raise ValueError("there are no runs to show while the tracking store is down")
    # MLflow folds children under their parents only in its own order, where they fill the page.
    crowded = len(tracker.search("") or ()) > FIRST_PAGE
    page = runs_page(
        tracker, **({"orderByKey": "tags.`depth`", "orderByAsc": "true"} if crowded else {})
    )
    if tracker.uri.startswith(("http:", "https:")):
        print(
            f"Runs go to a server of your own: {without_passwords(tracker.uri).rstrip('/')}/{page}"
        )
        return
    with _listener(port) as listener, mlflow_defaults(), suppress(KeyboardInterrupt):
        import uvicorn

        with warnings.catch_warnings(action="ignore"):
            from mlflow.server.fastapi_app import app
            from mlflow.server.handlers import initialize_backend_stores

        initialize_backend_stores(
            tracker.uri, tracker.uri, (tracker.results / "mlartifacts").as_uri()
        )
        port = listener.getsockname()[1]
        gate = Gate(app, f"ntdlab-{port}", secrets.token_urlsafe(32))
        print(f"Browse the runs at http://{HOST}:{port}/?token={gate.token}{page}")
        print("Only this link gets in. Ctrl-C stops the server.", flush=True)
        # MLflow's start-up tasks serve its Assistant alone, and contact Docker.
        config = uvicorn.Config(
            gate, lifespan="off", ws="none", log_level="error", timeout_graceful_shutdown=2
        )
        uvicorn.Server(config).run([listener])


@dataclass(frozen=True)
class Gate:
    """An ASGI application that trades the link's token for a cookie, and asks for that cookie."""

    app: Any
    cookie: str
    token: str

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        from starlette.requests import Request
        from starlette.responses import HTMLResponse, PlainTextResponse

        request = Request(scope)
        answer: Any = self.app
        if self._is_token(request.query_params.get("token", "")):
            answer = HTMLResponse(_ENTRANCE)
            answer.set_cookie(self.cookie, self.token, httponly=True, samesite="lax")
        elif not self._is_token(request.cookies.get(self.cookie, "")):
            answer = PlainTextResponse("Open the link that `ntdlab ui` printed.", 403)
        elif "/mlflow/assistant" in scope["path"]:
            answer = PlainTextResponse("MLflow's Assistant is off.", 404)
        await answer(scope, receive, send)

    def _is_token(self, offered: str) -> bool:
        return secrets.compare_digest(offered.encode(), self.token.encode())


def _listener(port: int | None) -> socket.socket:
    for candidate in range(5000, 65536) if port is None else [port]:
        with suppress(OSError, OverflowError):
            return socket.create_server((HOST, candidate))
    raise ValueError(f"port {port} is taken: choose another, or leave out --port")
