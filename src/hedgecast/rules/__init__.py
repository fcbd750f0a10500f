"""Rules, one file each. To add one, write its file and list it in `_CLASSES`."""

from dataclasses import fields
from importlib import import_module
from typing import TYPE_CHECKING, Any

from hedgecast.errors import SettingError
from hedgecast.rules.auto.blend import Blend
from hedgecast.rules.auto.debias import Debias
from hedgecast.rules.auto.recent_skill import RecentSkill
from hedgecast.rules.base import Array, RegretRule, Rule, Scalar, Vector
from hedgecast.rules.stack import Stack

if TYPE_CHECKING:
    from hedgecast.rules.adahedge import AdaHedge
    from hedgecast.rules.adanormalhedge import AdaNormalHedge
    from hedgecast.rules.aggregating import Aggregating
    from hedgecast.rules.auto import Auto
    from hedgecast.rules.boa import BOA
    from hedgecast.rules.fixed_share import FixedShare
    from hedgecast.rules.follow_the_leader import FollowTheLeader
    from hedgecast.rules.halving import Halving
    from hedgecast.rules.hedge import Hedge
    from hedgecast.rules.linear_pool import LinearPool
    from hedgecast.rules.mean import Mean
    from hedgecast.rules.median import Median
    from hedgecast.rules.mlpoly import MLPoly
    from hedgecast.rules.mlprod import MLProd
    from hedgecast.rules.ogd import OGD
    from hedgecast.rules.ridge import Ridge
    from hedgecast.rules.squint import Squint
    from hedgecast.rules.vovk import Vovk
    from hedgecast.rules.weighted_majority import WeightedMajority
    from hedgecast.rules.wmc import WMC

__all__ = [
    "BOA",
    "OGD",
    "RULES",
    "WMC",
    "AdaHedge",
    "AdaNormalHedge",
    "Aggregating",
    "Array",
    "Auto",
    "Blend",
    "Debias",
    "FixedShare",
    "FollowTheLeader",
    "Halving",
    "Hedge",
    "LinearPool",
    "MLPoly",
    "MLProd",
    "Mean",
    "Median",
    "RecentSkill",
    "RegretRule",
    "Ridge",
    "Rule",
    "RuleLike",
    "Scalar",
    "Squint",
    "Stack",
    "Vector",
    "Vovk",
    "WeightedMajority",
    "resolve",
]

# Each rule's name and class. Its module has the same name, and is imported on first use, since a run needs few.
_CLASSES = {
    "auto": "Auto",
    "mean": "Mean",
    "median": "Median",
    "linear-pool": "LinearPool",
    "follow-the-leader": "FollowTheLeader",
    "hedge": "Hedge",
    "adahedge": "AdaHedge",
    "mlpoly": "MLPoly",
    "mlprod": "MLProd",
    "boa": "BOA",
    "squint": "Squint",
    "adanormalhedge": "AdaNormalHedge",
    "fixed-share": "FixedShare",
    "ogd": "OGD",
    "ridge": "Ridge",
    "aggregating": "Aggregating",
    "halving": "Halving",
    "weighted-majority": "WeightedMajority",
    "wmc": "WMC",
    "vovk": "Vovk",
}
RULES: dict[str, type[Rule]]  # All of them by name. `__getattr__` makes it.
RuleLike = str | Rule


def _class_of(name: str) -> type[Rule]:
    return getattr(import_module(f"{__name__}.{name.replace('-', '_')}"), _CLASSES[name])


def __getattr__(attribute: str) -> Any:
    if attribute == "RULES":
        return {name: _class_of(name) for name in _CLASSES}
    for name, class_name in _CLASSES.items():
        if class_name == attribute:
            return _class_of(name)
    raise AttributeError(f"module {__name__!r} has no attribute {attribute!r}")


def __dir__() -> list[str]:
    return __all__


def resolve(rule: RuleLike) -> Rule:
    """The rule meant by `name` or `name:key=value,...`.

    >>> from hedgecast.rules import Hedge
    >>> resolve("hedge:eta=0.5,gradient=true") == Hedge(eta=0.5, gradient=True)
    True
    """
    if isinstance(rule, Rule):
        return rule
    if isinstance(rule, type) and issubclass(rule, Rule):
        return rule()
    name, _, text = str(rule).partition(":")
    if (spelled := name.strip().lower().replace("_", "-")) not in _CLASSES:
        raise SettingError(f"There is no rule called {name!r}. Choose from: {', '.join(_CLASSES)}.")
    chosen = _class_of(spelled)
    defaults = {field.name: field.default for field in fields(chosen)}
    settings: dict[str, Any] = {}
    for item in filter(None, text.split(",")):
        key, _, value = (word.strip() for word in item.partition("="))
        key = key.replace("-", "_")
        if key not in defaults:
            raise SettingError(
                f"The rule {chosen.name} has no setting {key!r}. It takes: {', '.join(defaults)}."
            )
        settings[key] = _value(key, value, switch=isinstance(defaults[key], bool))
    return chosen(**settings)


def _value(key: str, text: str, switch: bool) -> float | bool:
    try:
        if switch:
            return {"true": True, "false": False}[text.lower()]
        return int(text) if text.isdecimal() else float(text)
    except (KeyError, ValueError):
        wanted = "true or false" if switch else "a number"
        raise SettingError(f"The setting {key} cannot be {text!r}. Write {key}= and {wanted}.") from None
