"""What a run reports about its fit: scores, tables and pictures."""

from pathlib import Path

import numpy as np

import ntdlab
from ntdlab import metrics, selection
from ntdlab.fit import Fit

from ..config.schema import Config
from ..config.targets import metric_function
from ..datasets import Data

MOST_BASIS_IMAGES = 60
HIGHER_IS_BETTER = (
    "stability",
    "core_consistency",
    "split_half",
    "consensus",
    "psnr",
    "congruence",
)
METRICS = (
    *("holdout_error", "relative_error", *HIGHER_IS_BETTER),
    *("baseline_error", "holdout_loss", "bootstrap_width", "loss", "iterations", "seconds"),
)


def scores(
    fit: Fit, config: Config, data: Data, held: selection.Holdout | None
) -> dict[str, float]:
    """Return the metrics of a fit, the user's own among them."""
    found = {
        "relative_error": fit.relative_error,
        "loss": fit.loss,
        "iterations": fit.n_iter,
        "seconds": fit.history.seconds.iloc[-1],
        **curve_scores(fit, config, data),
    }
    if held is not None:
        found["holdout_error"] = held.error(fit)
        found["baseline_error"] = held.baseline_error
        if config.loss.name != "ls":
            found["holdout_loss"] = held.loss(fit)
    if data.factors is not None and fit.model.is_cp:
        found["congruence"] = metrics.congruence(data.factors, fit.factors)
    for name, metric in config.metrics.items():
        value = metric_function(name, metric)(fit, data)
        try:
            found[name] = float(value)
        except (TypeError, ValueError):
            raise TypeError(f"metrics.{name} must return one number, not {value!r:.80}") from None
    return {key: float(value) for key, value in found.items()}


def curve_scores(fit: Fit, config: Config, data: Data) -> dict[str, float]:
    """Return the metrics that are also logged along the way: sparseness, and PSNR."""
    found = {f"sparseness_{k}": metrics.sparseness(b) for k, b in unit_scaled(fit).items()}
    if data.clean is not None:
        peak = config.dataset.peak
        found["psnr"] = metrics.psnr(data.clean, fit.reconstruct(), peak, data.sample_mode)
    return found


def unit_scaled(fit: Fit) -> dict[int | str, np.ndarray]:
    """Return the factors with columns of unit norm, and any Tucker core with their norms in it.

    Scale can pass between a column and the core without changing the model, and a solver leaves it
    anywhere. These arrays do not depend on where. A train's carriages are scaled from the left.
    """
    blocks: dict[int | str, np.ndarray] = {}
    core, norms = fit.core, np.ones(1)
    for mode, factor in enumerate(fit.factors):
        if factor is not None:
            if factor.ndim == 3:
                factor = factor * norms[:, None, None]
            norms = np.linalg.norm(factor.reshape(-1, factor.shape[-1]), axis=0)
            blocks[mode] = factor / np.where(norms > 0, norms, 1)
            if core is not None and core.ndim > 1:
                core = core * norms.reshape(-1, *[1] * (core.ndim - 1 - mode))
    return blocks | ({"core": core} if core is not None and core.ndim > 1 else {})


def possible_metrics(config: Config, data: Data) -> list[str]:
    """Return the names of the metrics that a fit with these settings may have."""
    applies = {
        "holdout_error": config.holdout,
        "holdout_loss": config.holdout and config.loss.name != "ls",
        "psnr": data.clean is not None,
        "congruence": data.factors is not None,
        "stability": config.restarts > 1,
        "baseline_error": config.holdout,
        "split_half": config.trust.split_half,
        "consensus": config.trust.consensus,
        "bootstrap_width": config.trust.bootstrap,
    }
    blocks = (*range(len(data.x.shape)), "core")
    built_in = [name for name in METRICS if applies.get(name, True)]
    return [*built_in, *(f"sparseness_{key}" for key in blocks), *config.metrics]


def draw(fit: Fit, config: Config, data: Data, folder: Path) -> None:
    """Draw the factors and the convergence, and the basis images where the samples are images."""
    fit.plot().savefig(folder / "fit.png", dpi=120)
    if config.dataset.image_shape and fit.core is not None:
        plots = ntdlab.plots
        images = plots.basis_images(
            fit, config.dataset.image_shape, data.sample_mode, config.dataset.image_order
        )
        plots.image_grid(images[:MOST_BASIS_IMAGES]).savefig(folder / "basis.png")
