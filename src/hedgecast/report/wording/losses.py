"""How a loss is spelled, alone or beside another. In a summary, an infinite loss is the text "Infinity"."""

import math

from hedgecast.messages import number, percent

Loss = float | str | None


def ratio(loss: Loss, base: Loss) -> float | None:
    """One loss over another, if that means anything."""
    loss, base = float(math.nan if loss is None else loss), float(base or 0)
    return loss / base if 0 < base < math.inf and math.isfinite(loss) else None


def relative(loss: Loss, base: Loss) -> float | None:
    """A loss as a share above or below another, if that means anything."""
    times = ratio(loss, base)
    return None if times is None else times - 1


def against(loss: Loss, base: Loss) -> str:
    """A loss as a signed percentage above another; empty if that means nothing.

    >>> against(3, 4), against(3, 0)
    ('-25.0%', '')
    """
    change = relative(loss, base)
    return "" if change is None else signed(change)


def signed(change: float) -> str:
    """A change as a percentage. A tie, up to rounding, has no sign."""
    return percent(0.0) if abs(change) < 1e-9 else percent(change, "+")


def marked(loss: Loss, capped: int) -> str:
    """A loss, with a mark if it would be infinite but for the cap on log loss."""
    return f"{number(loss)} (capped)" if capped else number(loss)
