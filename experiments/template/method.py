"""A method, and the comparison that tests it. The YAML files beside this one name its parts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from ntdlab.experiments import Claim, Data, Dataset, Stored, Study, draw_convergence, spread

import ntdlab
from ntdlab import plots


@dataclass
class Peaks(Dataset):
    """dataset=peaks: three modes of overlapping bell curves, with noise."""

    size: int = 40
    components: int = 4
    noise: float = 0.01

    def load(self) -> Data:
        rng = np.random.default_rng(self.seed)
        axis = np.linspace(0, 1, self.size)[:, None]
        factors = [np.exp(-((axis - rng.random(self.components)) ** 2) / 0.02) for _ in range(3)]
        clean = np.einsum("ir,jr,kr->ijk", *factors)
        return Data(np.abs(rng.normal(clean, self.noise)), clean=clean, factors=factors)


@dataclass(frozen=True)
class Damped(ntdlab.Solver):
    """solver=damped: the multiplicative update, raised to a power."""

    power: float = 0.5

    def update(self, problem: Any, blocks: Any, key: Any) -> np.ndarray:
        numerator, denominator = problem.gradient(blocks, key)
        return blocks[key] * (numerator / np.maximum(denominator, 1e-300)) ** self.power


@dataclass(frozen=True)
class LogCosh(ntdlab.Loss):
    """loss=logcosh: quadratic for residuals well under ``width``, and linear beyond."""

    width: float = 0.1

    def value(self, x: np.ndarray, model: np.ndarray) -> np.ndarray:
        residual = (model - x) / self.width
        return self.width**2 * (np.logaddexp(residual, -residual) - np.log(2))

    def derivative(self, x: np.ndarray, model: np.ndarray) -> np.ndarray:
        return self.width * np.tanh((model - x) / self.width)


def nearly_flat(problem: Any, rng: np.random.Generator, jitter: float = 0.5) -> dict:
    """initializer=nearly_flat: ones, with enough noise to tell the components apart."""
    return {key: 1 + jitter * rng.random(shape) for key, shape in problem.shapes.items()}


def worst_cell(fit: ntdlab.Fit, data: Data) -> float:
    """metrics.worst_cell=method.worst_cell: the largest error in any cell."""
    return float(np.abs(fit.reconstruct() - data.x).max())


# experiment=comparison: `run` fits, and the rest work from what it returns.

TITLE = "Damped against the multiplicative update"
SHOWN = ("summary",)


def run(study: Study) -> dict[str, pd.DataFrame]:
    settings = study.settings

    def command(method: str, seed: int) -> str:
        return (
            f"{settings.problem} {settings.methods[method]} max_iter={settings.iterations} tol=0 "
            f"seed={seed} metrics.worst_cell=method.worst_cell 'name={method}, seed {seed}' "
            f"pictures={seed == 0}"
        )

    runs = study.grid(command, method=settings.methods, seed=range(settings.seeds))
    scores = pd.DataFrame(point | run.metrics for point, run in runs)
    columns = ["relative_error", "worst_cell", "seconds"]
    return {
        "scores": scores,
        "summary": scores.groupby("method", as_index=False)[columns].median(),
        "_histories": pd.concat(run.fit.history.assign(**point) for point, run in runs),
    }


def draw(stored: Stored) -> Any:
    histories = {
        str(method): [history for _, history in own.groupby("seed")]
        for method, own in stored["_histories"].groupby("method")
    }
    figure = plots.figure(7, 2.8)
    left, right = figure.subplots(1, 2, sharey=True)
    draw_convergence(left, histories, "seconds")
    draw_convergence(right, histories, "iteration")
    right.legend()
    return figure


def caption(stored: Stored) -> str:
    return f"The least error so far: median and range over {stored.settings.seeds} starts."


def claims(tables: dict[str, pd.DataFrame]) -> list[Claim]:
    errors = tables["scores"].pivot(index="seed", columns="method", values="relative_error")
    return [
        Claim(
            "A power above one converges in fewer iterations",
            source="",
            ours="\n".join(f"{method}: error {spread(errors[method], 4)}" for method in errors),
            choices="The methods share their starts, and get the same number of iterations.",
            checks={"it ends lower from every start": (errors.bolder < errors.plain).all()},
            kind="addition",
        )
    ]
