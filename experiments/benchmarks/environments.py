"""Installs each peer in an environment of its own, and runs it there."""

import json
import re
import subprocess
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from . import peers
from .rows import Peer
from .scoring import independent_loss


def run(*command: Any, **options: Any) -> str:
    """Return a command's output, or raise ChildProcessError with its last words."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        last = done.stderr.strip().rpartition("\n")[2]
        raise ChildProcessError(last.strip() or f"exit status {done.returncode}")
    return done.stdout


def publishable(error: Exception) -> str:
    """Return an error's message on one line, without this machine's paths or addresses."""
    return re.sub(r"\S*[/\\]\S*[/\\]\S*", "...", " ".join(str(error).split()))[:200]


@cache
def interpreter(package: str) -> Path:
    """Install ``package`` beside our own NumPy and SciPy, so that both sides have one BLAS."""
    name = package.partition("==")[0]
    uv = ".tools/bin/uv" if Path(".tools/bin/uv").exists() else "uv"
    home = Path(f".venv-{name}").absolute()
    if not home.exists():
        run(uv, "venv", "--python", sys.executable, home)
    shared = [f"{library}=={metadata.version(library)}" for library in ("numpy", "scipy")]
    # pygenten takes a C++ toolchain and a long time to build.
    wanted = ("--only-binary", "pygenten", package, "threadpoolctl", *shared)
    run(uv, "pip", "install", "--python", home, *wanted)
    return home / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def run_peer(peer: Peer, x: Any, task: dict[str, Any], seeds: list[int]) -> list[dict[str, Any]]:
    """Return the points of a peer's runs: seed, iteration, seconds, loss, and its BLAS.

    ``task`` holds the fields of `peers.Task` but the seed.
    """
    with TemporaryDirectory() as name:
        folder = Path(name)
        if isinstance(x, np.ndarray):
            np.savez(folder / "data.npz", dense=x)
        else:
            np.savez(folder / "data.npz", coords=x.coords.astype(int), values=x.data, shape=x.shape)
        request = {"function": peer.function, "cheap_start": peer.starts[-1], "seeds": seeds}
        (folder / "request.json").write_text(json.dumps(request | {"task": task}))
        run(interpreter(peer.package), "-P", peers.__file__, folder)
        answer = json.loads((folder / "answer.json").read_text())
        for point in answer["points"]:
            with np.load(folder / "{seed}-{iteration}.npz".format(**point)) as saved:
                core, *factors = saved.values()
            point |= {"loss": independent_loss(x, core, factors, task["loss"])}
        return [point | {"blas": answer["blas"]} for point in answer["points"]]
