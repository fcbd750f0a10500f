"""Notes and warnings, and the phrases that they share. The command imports this before anything heavy."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Self


class Message(str):
    """A note or a warning: text for people, with a `code` for programs that outlasts any rewording.

    >>> note = Message("late-outcomes", "Outcomes are known 2 steps after their time.")
    >>> note.code, note.startswith("Outcomes")
    ('late-outcomes', True)
    """

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        message = super().__new__(cls, text)
        message.code = code
        return message

    def __reduce__(self) -> tuple[type, tuple[str, str]]:
        return type(self), (self.code, str(self))


def listed(items: Sequence[str], most: int = 8) -> str:
    """Names for a message, cut short if they are many."""
    shown = ", ".join(map(repr, items[:most]))
    return shown + (f" and {len(items) - most:,} more" if len(items) > most else "")


def choices(wrong: str, known: Sequence[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    near = get_close_matches(wrong, known, 1)
    return f"Did you mean {near[0]!r}?" if near else f"Choose from: {listed(known, 20)}."


def safe(text: str) -> str:
    """Users' text with whatever would steer a terminal spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def flag(option: str) -> str:
    """An option as the command spells it.

    >>> flag("known_at")
    '--known-at'
    """
    return "--" + option.replace("_", "-")


def gist(error: BaseException) -> str:
    """What a library said, to go inside one of our sentences. Polars adds whole query plans."""
    return str(error).partition("\n")[0][:200].rstrip(".")
