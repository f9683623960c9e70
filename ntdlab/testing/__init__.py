"""Contract suites: what each kind of object must do, checked by calls that anyone can make.

Each raises AssertionError, with what is wrong, and takes a few seconds. The built-in ones pass
them.
"""

from .losses import check_loss
from .models import check_model
from .regularizers import check_regularizer
from .solvers import check_solver, check_start

__all__ = ["check_loss", "check_model", "check_regularizer", "check_solver", "check_start"]
