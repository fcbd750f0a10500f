"""Experts that label the same periods differently, so that they never meet in a round."""

import numpy as np
import polars as pl

from hedgecast.compiled import Floats, Mask
from hedgecast.errors import InputError
from hedgecast.messages import listed
from hedgecast.tables.facts import Facts

_SAMPLE_ROUNDS = 2000


def refuse_two_labels(facts: Facts) -> None:
    """Refuse two groups of experts that share no round, if their rounds are plainly the same periods.

    Experts may take turns, as a weekday model and a weekend model do. Their rounds have different outcomes.
    """
    if len(facts.experts) < 2 or not facts.roles.time:
        return
    if _met(_awake(facts.forecasts[:: 1 + len(facts.forecasts) // _SAMPLE_ROUNDS])).all():
        return
    awake = _awake(facts.forecasts)
    group = _met(awake)
    others = ~group & awake.any(axis=0)
    if not others.any():
        return
    speaking, ours = (np.asarray(mask.any(axis=1)) for mask in (awake, awake[:, group]))
    rounds = facts.keys.select("series", "time", "y", ours=ours).filter(speaking)
    pairs = (
        rounds.sort("series", "time")
        .with_columns(pl.all().shift(-1).name.prefix("next_"))
        .filter(pl.col("series") == pl.col("next_series"), pl.col("ours") != pl.col("next_ours"))
        .filter(pl.col("time") != pl.col("next_time"))
    )
    known = pairs.drop_nulls()
    same = known.filter(pl.col("y") == pl.col("next_y"))
    if same["y"].n_unique() < 3 or 5 * same.height < 2 * known.height:
        same = pairs.clear()
    if same.is_empty() and rounds["time"].dtype.is_temporal():
        day = pl.col("time").dt.date()
        first, last = day.dt.day() == 1, day == day.dt.month_end()
        ends = rounds.group_by("ours").agg(first=first.all(), last=last.all())
        if ends["first"].any() and ends["last"].any():
            same = pairs.filter(first)
    if same.height:
        one, other = (listed(np.array(facts.experts)[mask].tolist()) for mask in (group, others))
        raise InputError(
            f"The experts never share a round: {one} and {other} seem to label the same periods differently, as "
            f"{same['time'][0]} and {same['next_time'][0]}. Give each period one label in column "
            f"{facts.roles.time!r}, such as its first day."
        )


def _awake(forecasts: Floats) -> Mask:
    return np.asarray(~np.isnan(forecasts).all(axis=1))


def _met(awake: Mask) -> Mask:
    """The experts that shared rounds link to the one who forecasts most often."""
    group = np.arange(awake.shape[1]) == awake.sum(axis=0).argmax()
    while not group.all():
        wider = group | awake[awake[:, group].any(axis=1)].any(axis=0)
        if (wider == group).all():
            break
        group = wider
    return group
