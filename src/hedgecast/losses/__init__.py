"""Losses, one file each. To add one, write its file and list it in `LOSSES`."""

from hedgecast.errors import SettingError
from hedgecast.losses.absolute import Absolute
from hedgecast.losses.base import Loss
from hedgecast.losses.brier import Brier
from hedgecast.losses.custom import Custom, Function
from hedgecast.losses.hellinger import Hellinger
from hedgecast.losses.log import Log
from hedgecast.losses.percentage import Percentage
from hedgecast.losses.pinball import Pinball
from hedgecast.losses.squared import Squared
from hedgecast.losses.zero_one import ZeroOne

__all__ = [
    "LOSSES",
    "Absolute",
    "Brier",
    "Custom",
    "Hellinger",
    "Log",
    "Loss",
    "LossLike",
    "Percentage",
    "Pinball",
    "Squared",
    "ZeroOne",
    "resolve",
]

LOSSES: dict[str, type[Loss]] = {
    loss.name: loss for loss in (Squared, Absolute, Percentage, Pinball, Log, Brier, Hellinger, ZeroOne)
}
ALIASES = {"mae": "absolute", "mse": "squared", "mape": "percentage"}
LossLike = str | Loss | Function


def resolve(loss: LossLike) -> Loss:
    """The loss meant by a name, by `name:value` or by a function `loss(y, p)`.

    >>> resolve("pinball:0.9"), resolve("MAE")
    (Pinball(level=0.9), Absolute())
    """
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, type):
        return resolve(loss())
    if callable(loss):
        return Custom(loss)
    name, _, value = str(loss).partition(":")
    spelled = name.strip().lower().replace("_", "-")
    chosen = LOSSES.get(ALIASES.get(spelled, spelled))
    if chosen is None:
        raise SettingError(
            f"There is no loss called {name!r}. Choose from: {', '.join([*LOSSES, *ALIASES])}. Or give a function "
            "of your own: on the command line, my_module:my_loss for def my_loss(y, p) in my_module.py."
        )
    try:
        return chosen(*([float(value)] if value else []))
    except SettingError:
        raise
    except (TypeError, ValueError):
        raise SettingError(
            f"The loss {name!r} cannot take the value {value!r}. Only pinball takes one, as in pinball:0.9."
        ) from None
