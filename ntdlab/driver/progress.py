"""A progress bar that appears only once a run has proved long."""

import sys
from typing import Any

from ..result.record import SOLVE, Row

DELAY = 2.0


class Progress:
    """Shows the iterations on standard error: always, never, or (None) on long terminal runs."""

    def __init__(self, wanted: bool | None, max_iter: int) -> None:
        self._enabled = bool(sys.stderr and sys.stderr.isatty()) if wanted is None else wanted
        self._delay = 0.0 if wanted else DELAY
        self._max_iter, self._done, self._restart = max_iter, 0, 0
        self._bar: Any = None

    def show(self, row: Row) -> None:
        restart = row.restart
        self._done = self._done * (restart == self._restart) + (row.phase == SOLVE)
        self._restart = restart
        if not self._enabled or row.seconds < self._delay:
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._max_iter, initial=self._done, leave=False, miniters=0)
        self._bar.set_description_str(f"start {restart + 1}, " * bool(restart) + row.phase, False)
        self._bar.set_postfix_str(f"relative error {row.relative_error:.4g}", refresh=False)
        self._bar.update(self._done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
