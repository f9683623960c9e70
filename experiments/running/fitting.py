"""One tracked fit, from its settings to the files in its folder."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ntdlab
from ntdlab import selection
from ntdlab.driver.job import Step
from ntdlab.fit import Fit

from ..config.arguments import chosen, decompose_options, input_files
from ..config.schema import Config, as_settings, targets
from ..datasets import Data
from ..tracking.provenance import code_tags, digest
from ..tracking.runs import Run, shown
from ..tracking.tracker import Tracker
from ..tracking.user_code import source_files
from . import diagnostics, interrupts, outputs
from .clock import warm_up
from .fit_tables import write_tables
from .monitor import Monitor
from .placement import placed
from .preflight import check_settings

_COSMETIC = "name pictures progress checkpoint_seconds best_by maximize resume repeat"


def fingerprint(config: Config, data: Data | None) -> str:
    """Return a hash of all that decides a fit's numbers: settings, data, start and code."""
    settings = {k: value for k, value in as_settings(config).items() if k not in _COSMETIC.split()}
    files = (file.read_bytes() for file in input_files(config) if file.is_file())
    code = code_tags(source_files(targets(config)))["code_hash"]
    return digest(settings, data and data.hash, code, *files)


def fit_into(
    run: Run,
    tracker: Tracker,
    config: Config,
    data: Data,
    should_stop: Callable[[], bool] = bool,
    callback: Callable[[Step], Any] | None = None,
) -> Fit:
    """Fit, score and save, then end ``run``. A signal ends it as KILLED with the fit so far.

    A fit that is in the run's folder already is a checkpoint, from which this one carries on.
    """
    check_settings(config)
    options, held = decompose_options(config) | {"mask": data.mask}, None
    run.tags |= {"data_hash": data.hash, "fingerprint": fingerprint(config, data)}
    earlier = run.fit if (run.folder / "fit.npz").exists() else None
    if config.holdout:
        arguments = config.holdout, config.seed, data.mask, options["absent"]
        held = selection.holdout(data.x, *arguments, **asdict(config.hide))
        options["mask"] = held.mask
    with ExitStack() as stack:
        x = stack.enter_context(placed(data.x, config))
        warm_up(config, data)
        options |= _rank(x, config, options, run)
        options |= _remaining(config, earlier) if earlier else {}
        signals = stack.enter_context(interrupts.deferred())
        monitor = Monitor(
            run, tracker, config, data, lambda: bool(signals) or should_stop(), callback, earlier
        )
        try:
            with monitor.clock.stopping_for_numba():
                fit = monitor.completed(_fit(x, config, options, monitor))
        except KeyboardInterrupt as interrupt:
            if (so_far := getattr(interrupt, "fit", None)) is not None:
                monitor.checkpoint(so_far)
            raise
        ended, killed = time.time(), monitor.stop == "interrupted"
        _save(fit, run)
        run.tags["fit_status"] = fit.status
        if killed and interrupts.TIME_LIMIT in signals:
            run.tags["stopped_by"] = "time limit"
        try:
            write_tables(fit, run.folder, data.reading, data.sample_mode)
            run.metrics |= outputs.scores(fit, config, data, held)
            if config.pictures:
                outputs.draw(fit, config, data, run.folder)
            if not killed:
                diagnostics.diagnose(fit, fit.starts, config, data, held, run)
        except Exception as error:
            error.add_note(f"the fit itself is saved in {shown(run.folder)}")
            raise
        finally:
            monitor.finish(ended)
        run.end(tracker, "KILLED" if killed else "FINISHED")
    return fit


def _fit(x: Any, config: Config, options: dict[str, Any], monitor: Monitor) -> Fit:
    """Return the fit. The monitor holds it to ``max_seconds``, by the fit's own clock."""
    watched = {"max_seconds": None, "progress": config.progress, "callback": monitor}
    return ntdlab.decompose(x, chosen(config.model), **options | watched)


def _rank(x: Any, config: Config, options: dict[str, Any], run: Run) -> dict[str, Any]:
    """Return the rank as an option. A single fit at a chosen rank carries on from the search's."""
    rank = config.model.rank
    if rank != "auto":
        return {"rank": rank}
    search = {key: value for key, value in asdict(config.selection).items() if value is not None}
    search |= options | {"restarts": max(2, config.restarts)}
    choice = selection.select_rank(x, chosen(config.model), **search)
    diagnostics.write_choice(choice, config, run)
    return {"rank": choice.rank} | ({"init": choice.fit} if config.restarts == 1 else {})


def _remaining(config: Config, earlier: Fit) -> dict[str, Any]:
    """Return the options that do what a checkpoint left undone: its iterations, or its starts."""
    if config.restarts > 1:
        begun = len(earlier.restart_losses)
        starts = max(1, earlier.settings["restarts"] - begun + 1)
        return {"init": earlier, "restarts": starts, "seed": earlier.settings["seed"] + begun}
    limit = config.max_iter
    return {"init": earlier, "max_iter": limit and max(0, limit - earlier.n_iter)}


def _save(fit: Fit, run: Run) -> None:
    """Save the fit in its folder or, failing that, wherever the system has temporary room."""
    try:
        fit.save(run.folder / "fit.npz")
    except OSError as error:
        try:
            fit.save(spare := Path(tempfile.mkdtemp(prefix="ntdlab-")) / "fit.npz")
            outcome = f"It is in {spare} instead."
        except OSError:
            kept = (run.folder / "fit.npz").exists()
            outcome = "Nor was there room in a temporary folder, so "
            outcome += "only its last checkpoint is kept." if kept else "it is lost."
        raise OSError(f"cannot save the fit in {shown(run.folder)}: {error}. {outcome}") from error
