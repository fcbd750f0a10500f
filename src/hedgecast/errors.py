"""Every refusal. A message gives the cause, the place and the cure."""

from typing import Any


class HedgecastError(Exception):
    """The base of all errors that hedgecast raises on purpose."""


class InputError(HedgecastError, ValueError):
    """The data cannot be used as they are."""


class SettingError(HedgecastError, ValueError):
    """An option is wrong, or does not fit the other options."""


class StateError(HedgecastError):
    """A state file cannot be used, or the input contradicts it."""


class WarningsError(HedgecastError):
    """A job has finished, with warnings, and was asked to fail on those. Its outputs have been written."""

    result: Any


class MissingExtraError(HedgecastError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the '{extra}' extra. In your copy of hedgecast, run: pip install '.[{extra}]'"
        )


class RoundError(InputError):
    """One round cannot be used.

    The engine knows rounds and experts by position only. A caller that knows their names catches
    this and words the place itself, with `at`.
    """

    def __init__(self, cause: str, cure: str, round: int, expert: Any = None) -> None:
        super().__init__(cause, cure, round, expert)
        self.cause, self.cure, self.round, self.expert = cause, cure, round, expert

    def at(self, place: str) -> str:
        """The message, with the place in the caller's words."""
        return f"{self.cause} ({place}). {self.cure}"

    def __str__(self) -> str:
        return self.at(f"round {self.round}" + ("" if self.expert is None else f", expert {self.expert}"))
