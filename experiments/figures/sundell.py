"""The sediment figure on the authors' data, held against their numbers."""

from typing import Any

from ntdlab import datasets

from ..running.study import Study
from .claims import Claim, Tables
from .rank import picks, verdict
from .sediment import analyse, caption, draw

__all__ = ["TITLE", "caption", "claims", "draw", "run"]

TITLE = "Richardson: sediment sources, Sundell's zircons"

AUTHORS_ERRORS = {1: 0.7839, 2: 0.5127, 3: 0.3255}


def run(study: Study) -> dict[str, Any]:
    """Analyse the basin. Its workbooks state no licence, so no density goes to results/tables."""
    basin = datasets.sundell(study.settings.path)
    found = analyse(study, "Sundell et al. (2022)", basin.grains, basin.densities, basin)
    found["_sources"] = found.pop("sources")
    return found


def claims(tables: Tables) -> list[Claim]:
    """Hold the errors, the rank and the proportions against the authors'."""
    (summary,), curve = tables["summary"].itertuples(), tables["ranks"]
    errors, (ours, slides) = curve.set_index("rank").frobenius_error, picks(curve)
    return [
        Claim(
            "Simplex-constrained Tucker-1 fits the sinks as closely as the authors' did",
            f"Frobenius errors {', '.join(map(str, AUTHORS_ERRORS.values()))} at ranks 1 to 3, "
            "and a mean relative error per fibre of 0.112 at rank 3",
            f"{', '.join(f'{errors[rank]:.4f}' for rank in AUTHORS_ERRORS)}, and "
            f"{summary.mean_fibre_error:.4f} at rank {summary.rank}",
            "The slides give no numbers; these are the authors' own, for the same densities. They "
            "project once at the end, and we at every step, which can end a little lower.",
            {
                f"rank {rank}: at most 0.1% above theirs": bool(errors[rank] <= 1.001 * theirs)
                for rank, theirs in AUTHORS_ERRORS.items()
            },
        ),
        Claim(
            "Curvature finds the three sources",
            "Rank 3",
            f"{verdict(curve)}; the slides' formula gives {slides}",
            f"The Frobenius error at ranks 1 to {len(curve)}.",
            {"`select_rank` picks 3": ours == 3, "the slides' formula picks 3": slides == 3},
        ),
        Claim(
            "The factor gives the sources' mixing proportions",
            "A mean absolute error of 0.048",
            f"{summary.proportion_error:.3f}; {summary.labels_correct:.1%} of the grains traced "
            "to their source",
            "Fitted and true sources are paired for the least error. The proportions are not "
            "unique, so starts of equal loss differ in them; we keep the start of least loss.",
            {"within 0.055 on average": summary.proportion_error <= 0.055},
        ),
    ]
