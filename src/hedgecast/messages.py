"""Notes and warnings, and how values are spelled in what we print. The command imports this before anything heavy."""

import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, Self


class Message(str):
    """A note or a warning: text for people, with a `code` for programs that outlasts any rewording.

    Details that differ between the parts of a panel go in by name, so that the parts' messages can be
    `merged`: counts add up, lists of names are joined, and of any other detail the first is the example.

    >>> note = Message("late-outcomes", "Late: {outcomes}, in {series}.", outcomes=900, series=["north"])
    >>> note.code, note
    ('late-outcomes', "Late: 900, in 'north'.")
    >>> note.merged(Message(note.code, note.template, outcomes=300, series=["east"]))
    "Late: 1,200, in 'east', 'north'."
    """

    code: str
    template: str
    details: dict[str, Any]

    def __new__(cls, code: str, text: str, **details: int | str | list[str]) -> Self:
        def spelled(found: re.Match[str]) -> str:
            detail = details.get(found[1], found[0])
            if isinstance(detail, list):
                return listed(sorted(detail))
            return detail if isinstance(detail, str) else f"{detail:,}"

        message = super().__new__(cls, re.sub(r"\{(\w+)\}", spelled, text))
        message.code, message.template, message.details = code, text, details
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, str], dict[str, Any]]:
        return (self.code, self.template), self.details

    def merged(self, other: "Message") -> "Message":
        """One message for two that have the same template."""
        details = dict(self.details)
        for name, detail in other.details.items():
            if isinstance(detail, list):
                details[name] = list({*details[name], *detail})
            elif not isinstance(detail, str):
                details[name] += detail
        return Message(self.code, self.template, **details)


def code_of(text: str) -> str:
    """A message's code. Plain text, such as a state file gives back, has the code "other"."""
    return text.code if isinstance(text, Message) else "other"


def listing(notes: Sequence[str], warnings: Sequence[str]) -> dict[str, Any]:
    """A summary's keys for its notes and warnings: each as plain text, and all with their levels and codes."""
    levels = {"note": notes, "warning": warnings}
    return {
        "notes": list(map(str, notes)),
        "warnings": list(map(str, warnings)),
        "messages": [
            {"level": level, "code": code_of(text), "text": str(text)}
            for level, texts in levels.items()
            for text in texts
        ],
    }


def strict(value: Any) -> Any:
    """A value in JSON's types. NaN becomes None, and infinity the text "Infinity", which `float` reads."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, Message):
        return str(value)
    if hasattr(value, "dtype"):  # one of NumPy's scalars
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    return value


def number(value: float | str | None) -> str:
    """A figure to five digits or so.

    >>> number(1117135.45), number(0.123456), number("Infinity")
    ('1,117,135', '0.12346', 'infinite')
    """
    if value is None:
        return "-"
    value = float(value)
    if math.isinf(value):
        return "infinite"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e13 else f"{value:,.5g}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def percent(share: float, sign: str = "") -> str:
    return f"{share:{sign},.{2 if abs(share) < 0.01 else 1}%}"


def listed(items: Sequence[object], most: int = 8) -> str:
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
