"""The warning that a result is not the minimum that was asked for."""


class ConvergenceWarning(UserWarning):
    """A fit or a `transform` stalled, ran out of iterations, or is empty."""
