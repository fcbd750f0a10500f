"""Timing, sleepers, gradients, forgetting and stacks, around any twin rule.

`rounds` has the attributes of the engine's rounds. A `node` has a `rule` (a name and settings), its
members as `inputs` and a `prior` over them. A `loss` is a `Scoring`.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from twins import binary, rules
from twins.losses import inside

RULES = rules.RULES | binary.RULES
NOISE = 2.0**-46  # numbers this close are one number, computed in two ways


class Scoring(NamedTuple):
    name: str
    value: Any
    slope: Any
    levels: tuple  # the third argument of `value` and `slope`, for each part
    classes: bool = False
    probabilities: bool = False

    @property
    def share(self):
        return 1 if self.classes else 1 / len(self.levels)

    def scored(self, y):
        return y == y and not (self.name == "percentage" and y == 0)


class Played(NamedTuple):
    forecasts: np.ndarray  # (T, K)
    weights: np.ndarray  # (T, K, N)
    paths: list  # for each chain of certified rules: their summed certificates and shadows' regrets


def confidences(rounds):
    given = 1 if rounds.confidence is None else rounds.confidence[:, None]
    return ~np.isnan(rounds.forecasts) * given * 1.0


def regrets(rounds, loss, issued):
    """Our loss less each expert's, as far as it was awake."""
    c, total = confidences(rounds), np.zeros(rounds.forecasts.shape[2])
    for t, k, i in zip(*c.nonzero(), strict=True):
        if loss.scored(y := rounds.outcomes[t]):
            ours, theirs = (
                loss.value(y, p, loss.levels[k]) for p in (issued[t, k], rounds.forecasts[t, k, i])
            )
            total[i] += c[t, k, i] * (ours - theirs)
    return loss.share * total


def play(node, rounds, loss, prior):
    x = np.nan_to_num(rounds.forecasts)
    x = np.vectorize(inside)(x) if loss.name == "log" else x
    with np.errstate(divide="ignore", invalid="ignore"):  # the bound against an expert with no prior weight
        played = _stack(node, rounds, loss, x, confidences(rounds), prior)
    issued = played.forecasts.clip(0, 1) if loss.probabilities else played.forecasts.copy()
    for row in issued:
        if loss.classes:
            row[:] = row / row.sum() if row.sum() else 1 / row.size
        else:
            row[row == row] = sorted(row[row == row])
    return played._replace(forecasts=issued)


def _stack(node, rounds, loss, x, c, prior):
    if not node.inputs:
        return _single(node.rule, rounds, loss, x, c, prior)
    members = [_stack(member, rounds, loss, x, c, prior) for member in node.inputs]
    z = np.stack([member.forecasts for member in members], -1)
    z = np.where(abs(z - z[..., :1]) <= NOISE * abs(z), z[..., :1], z)
    over_members = np.array(node.prior or [1] * len(members))
    top = _single(node.rule, rounds, loss, np.nan_to_num(z), 1.0 - np.isnan(z), over_members)
    weights = sum(top.weights[..., [j]] * member.weights for j, member in enumerate(members))
    paths = [
        (proved[j] + below[0], shadow[j] + below[1])
        for proved, shadow in top.paths
        for j, member in enumerate(members)
        for below in member.paths
    ]
    return Played(top.forecasts, weights, paths)


def _single(s, rounds, loss, x, c, prior):
    """Give each learner its own rounds and parts, and run it from one origin to the next."""
    owned = defaultdict(list)
    for t, k in np.ndindex(x.shape[:2]):
        stream = rounds.stream[t]
        owned[stream if s.local else rounds.pool[stream], 0 if s.shared or loss.classes else k].append((t, k))
    issued, weights = np.full(x.shape[:2], np.nan), np.zeros(x.shape)
    proved, shadow, certified = np.zeros(prior.size), np.zeros(prior.size), True
    keep = getattr(s, "forgetting", 1)
    for cells in owned.values():
        rule, before, learned = RULES[s.name](prior / prior.sum(), s, loss), -np.inf, False
        for now in [*sorted({rounds.origin[t] for t, _ in cells}), np.inf]:
            batch = [(t, k) for t, k in cells if before < rounds.known[t] <= now and c[t, k].any()]
            fed = [
                _feed(rule, x[t], c[t, k], k, rounds.outcomes[t])
                for t, k in batch
                if loss.scored(rounds.outcomes[t])
            ]
            if fed:
                r, real = np.sum(fed, 0)
                rule.update(0.0, -r)  # every rule depends on h and l only through h - l
                shadow, learned = shadow + real, True
                if keep < 1 and (limit := rule.certificate()) is not None:
                    proved += (1 - keep) * (limit - rule.overrun())
                    shadow = shadow - (1 - keep) * rule.overrun()
                rule.forget(keep)
            for t, k in cells:
                if rounds.origin[t] == now and c[t, k].any():
                    weights[t, k] = rule.shares(c[t, k], x[t, k])
                    rule.whole = np.where(c[t] > 0, x[t], np.nan)
                    issued[t, k] = rule.forecast(
                        weights[t, k], rule.whole if s.name == "linear-pool" else x[t], k
                    )
            before = now
        if learned:
            limit = rule.certificate()
            certified, proved = limit is not None, proved + (0 if limit is None else limit - rule.overrun())
            shadow = shadow - rule.overrun()
    return Played(issued, weights, [(loss.share * proved, loss.share * shadow)] if certified else [])


def _feed(rule, table, c, k, y):
    """For one outcome: what the rule is told, h - l, and the shadow's real regret."""
    s, loss, x, a = rule.s, rule.loss, table[k], rule.loss.levels[k]
    q = rule.shares(c, x)
    z = rule.forecast(q, table, k)
    rule.see(c, x, y, z)
    own, losses = loss.value(y, z, a), np.array([loss.value(y, p, a) for p in x])
    if getattr(s, "gradient", False):
        r = loss.slope(y, y if abs(z - y) <= NOISE * abs(z) else z, a) * _less(z, x)
    else:
        r = _less(own if getattr(s, "own_loss", False) or s.name == "aggregating" else q @ losses, losses)
    return c * r * (rule.prior > 0), c * ((q @ losses if rule.randomized else own) - losses)


def _less(a, b):
    return np.where(abs(a - b) > NOISE * abs(a), a - b, 0)
