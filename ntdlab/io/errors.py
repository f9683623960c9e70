"""The error for a file that needs an option before it can be read."""

from string import Formatter


class OptionError(ValueError):
    """A problem with a file, and the options of `read` that settle it.

    Args:
        problem: What is wrong. It may quote the file, and is never altered.
        remedy: What to do, with each option's name in braces: ``"give {header}=True"``.
        choices: What the file offers for that option.
        prefix: What the user types before an option's name, such as ``"dataset."``.
    """

    def __init__(self, problem: str, remedy: str, choices: str = "", prefix: str = "") -> None:
        super().__init__(problem, remedy, choices, prefix)
        self.problem, self.remedy, self.choices, self.prefix = problem, remedy, choices, prefix

    def prefixed(self, prefix: str) -> "OptionError":
        """Return the same error for a user who types ``prefix`` before each option."""
        return OptionError(self.problem, self.remedy, self.choices, prefix)

    @property
    def options(self) -> list[str]:
        """The names of the options that the remedy speaks of."""
        return list(dict.fromkeys(name for _, name, _, _ in Formatter().parse(self.remedy) if name))

    def __str__(self) -> str:
        typed = {name: self.prefix + name for name in self.options}
        return f"{self.problem}; {self.remedy.format_map(typed)}" + f": {self.choices}" * bool(
            self.choices
        )


def located(error: ValueError, place: str) -> ValueError:
    """Return ``error`` with ``place``, such as a file's name, before its text."""
    if isinstance(error, OptionError):
        return OptionError(f"{place}: {error.problem}", error.remedy, error.choices)
    return (type(error) if isinstance(error, MemoryError) else ValueError)(f"{place}: {error}")
