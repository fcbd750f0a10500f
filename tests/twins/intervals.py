"""Learned intervals for one pool, from "The method" in docs/intervals.md."""

import math
from collections import defaultdict

import numpy as np

START = {
    "usual": 3,
    "recent": 1,
    "large": 1,
    "turbulent": 0.5,
    "own spread": 1,
    "own level": 3,
    "spread": 0.5,
    "level": 0.25,
    "theirs": 0.5,
}
SIGNS = ("spread", "level", "theirs")
CENTRES = (np.arange(64) + 0.5) / 32 - 1


def squeezed(z):
    return z / (abs(z) + 2)


class Running:
    def __init__(self, keep):
        self.keep, self.total, self.count = keep, 0.0, 0.0

    def add(self, values):
        if len(values):
            self.total, self.count = self.keep * self.total + np.mean(values), self.keep * self.count + 1

    @property
    def mean(self):
        return self.total / self.count if self.count else 0.0

    def restart(self, mean):
        self.total = mean * self.count


class Series:
    def __init__(self):
        self.usual, self.squares, self.recent = Running(0.998), Running(0.998), Running(0.8)
        self.signs = {"spread": Running(0.998), "level": Running(0.998)}
        self.age, self.peak, self.largest_batch, self.surplus = 0.0, 0.0, 1, 0.0
        self.errors, self.batch, self.negative = [0.0, 0.0], [], False

    def close(self, sides, tails):
        batch, self.batch = self.batch, []
        if not batch:
            return
        for name, running in self.signs.items():
            most = 20 * running.mean or math.inf
            running.add([min(r["signs"][name] / r["stretch"], most) for r in batch])
        self.usual.add([r["lasting"] / r["stretch"] for r in batch])
        self.squares.add([(r["lasting"] / r["stretch"]) ** 2 for r in batch])
        self.recent.add([r["believed"] / r["stretch"] for r in batch])
        self.age += len(batch) ** 0.3
        self.peak = max(0.8 * self.peak, *(abs(r["error"]) for r in batch))
        self.errors = sorted(self.errors + [abs(r["error"]) for r in batch])[-2:]
        if self.usual.mean > 20 * (second := self.errors[0]) > 0:
            self.usual.restart(second), self.squares.restart(second**2), self.recent.restart(second)
            self.peak = second
        for r in batch:
            if "widths" in r:
                missed = sides * r["error"] > r["widths"]
                self.surplus = self.surplus + (missed - tails) * (missed | ~r["held"])
        self.largest_batch = max(self.largest_batch, len(batch))


class Pool:
    def __init__(self, ends):
        ends = np.array(ends)
        self.sides, self.tails = np.sign(ends - 0.5), np.minimum(ends, 1 - ends)
        self.shape = self.logistic = np.log(1 / self.tails - 1) / math.log(4)
        self.weights, self.gains, self.squared_gains = dict(START), dict.fromkeys(START, 0.0), 0.0
        self.age = 0.0
        self.rates = {name: np.zeros(2) for name in SIGNS}
        self.turbulence, self.horizons, self.histogram = Running(0.6), np.zeros((33, 2)), np.zeros(64)
        self.series, self.batch, self.unused, self.negative = defaultdict(Series), [], 0, False

    def forecast(self, series, horizon, point, spread, theirs):
        """A round's record, with its `ends`."""
        own, horizon = self.series[series], min(horizon, 32)
        self.close()
        own.close(self.sides, self.tails)
        (errors, count), (all_errors, all_count) = self.horizons[horizon], self.horizons.sum(0)
        stretch = horizon**0.5 * ((errors * all_count / all_errors + 3) / (count + 3) if all_errors else 1)
        signs = {"spread": spread, "level": abs(point) * stretch}
        their_sizes = np.maximum(self.sides * (theirs - point), 0) / self.logistic
        if not np.isnan(theirs).all():
            signs["theirs"] = np.nanmean(their_sizes)
        guesses = self.guesses(own, signs, stretch)
        record = {"series": own, "horizon": horizon, "point": point, "stretch": stretch, "signs": signs}
        record |= {"guesses": guesses, "size": 0.0, "ends": np.full(len(theirs), np.nan)}
        if not guesses:
            return record

        weights = {g: self.weights[g] * (1 if g in SIGNS else own.age / (own.age + 15)) for g in guesses}
        size = np.average(list(guesses.values()), weights=list(weights.values()))
        if size and {"own spread", "own level"} <= guesses.keys():
            agreed = min(guesses["own spread"], guesses["own level"])
            size = max(size, own.age / (own.age + 15) * (agreed - guesses["usual"]))
        sizes = np.full(len(theirs), size)
        if signs.get("theirs"):
            share = weights["theirs"] / sum(weights.values())
            sizes += share * guesses["theirs"] * np.nan_to_num(their_sizes / signs["theirs"] - 1)
        floored = not own.negative and point >= -size if own.age else not self.negative and point >= 0
        if floored and point > 0 and self.age:
            unknown = 15 / (15 + self.tails * self.histogram.sum())
            sizes /= np.where(self.sides < 0, 1 + 0.3 * unknown * size / point, 1)
        widths, pressure = np.maximum(sizes, 0) * self.shape, own.surplus / (50 * own.largest_batch)
        widths = np.where(
            pressure <= 1, widths * np.maximum(1 + pressure, 0), 2 * np.maximum(widths, own.errors[0])
        )
        lower, upper = np.split(widths, 2)
        widths = np.r_[np.maximum.accumulate(lower[::-1])[::-1], np.maximum.accumulate(upper)]
        limits = np.where((self.sides < 0) & floored, max(point, 0), np.inf)
        widths, record["held"] = np.minimum(widths, limits), (widths >= limits) | (pressure <= -1)
        return record | {
            "size": size,
            "widths": widths,
            "limits": limits,
            "ends": point + self.sides * widths,
        }

    def guesses(self, own, signs, stretch):
        found = {"theirs": signs["theirs"]} if "theirs" in signs else {}
        found |= {s: value * np.divide(*self.rates[s]) for s, value in signs.items() if self.rates[s][1]}
        if not own.age:
            return found
        usual, recent = stretch * own.usual.mean, stretch * own.recent.mean
        if self.turbulence.count:
            found["turbulent"] = usual * self.turbulence.mean
        for name, running in own.signs.items():
            if running.mean:
                found[f"own {name}"] = own.usual.mean * signs[name] / running.mean
        if usual:
            found["large"] = 0.6 * stretch * own.squares.mean / own.usual.mean
            most = 20 * max(usual, recent, found.get("own level", 0))
            found = {name: min(guess, most) for name, guess in found.items()}
        return found | {"usual": usual, "recent": recent}

    def learn(self, record, y):
        own, error, size = record["series"], y - record["point"], record["size"]
        record |= {"error": error, "lasting": abs(error), "believed": abs(error)}
        if size and record["guesses"].get("usual"):
            most = min(4 * size, 20 * max(record["guesses"]["usual"], record["guesses"]["recent"]))
            record["lasting"], record["believed"] = (
                min(abs(error), most),
                min(abs(error), max(most, own.peak)),
            )
        own.negative, self.negative = own.negative or y < 0, self.negative or y < 0
        own.batch.append(record)
        self.batch.append(record)

    def close(self):
        batch, self.batch = self.batch, []
        if not batch:
            return
        each, sized = len(batch) ** -0.7, [r for r in batch if r["size"]]
        self.age += len(batch) ** 0.3
        for name in SIGNS:
            pairs = [(r["believed"], r["signs"][name]) for r in batch if r["signs"].get(name)]
            if pairs:
                shares = [np.array([e, s]) / (s + (e / 20 if name == "theirs" else e)) for e, s in pairs]
                self.rates[name] = 0.8 * self.rates[name] + each * sum(shares)
        grown = [r for r in sized if r["guesses"].get("usual")]
        self.turbulence.add([min(abs(r["error"]) / r["guesses"]["usual"], 4) for r in grown])
        for r in grown:
            self.horizons[r["horizon"]] += (
                min(abs(r["error"]) / r["size"], 4) * r["stretch"] / r["horizon"] ** 0.5,
                1,
            )
        self.horizons *= 0.998

        gains = dict.fromkeys(START, 0.0)
        for r in sized:
            widths = self.shape * r["size"]
            wider = ((self.sides * r["error"] > widths) - self.tails) * self.shape * (widths < r["limits"])
            wider *= min(r["size"] / (r["guesses"].get("usual") or r["size"]), 4)
            for name, guess in r["guesses"].items():
                gains[name] += each * wider.mean() * (min(guess / r["size"], 20) - 1)
        self.gains = {name: 0.9998 * self.gains[name] + gains[name] for name in START}
        self.squared_gains = 0.9998 * self.squared_gains + max(gain**2 for gain in gains.values())
        if sized:
            places = np.clip([squeezed(r["error"] / r["size"]) for r in sized], CENTRES[0], CENTRES[-1])
            shared = np.maximum(1 - 32 * abs(places[:, None] - CENTRES), 0)
            self.histogram = 0.999 * self.histogram + shared.mean(0)
        self.unused += 1
        if self.unused >= 0.0201 * self.histogram.sum():
            self.unused = 0
            self.fit()

    def fit(self):
        rate = (0.5 + self.squared_gains) ** -0.5
        self.weights = {name: START[name] * math.exp(rate * self.gains[name]) for name in START}
        places = []
        for side, beyond, start in zip(
            self.sides, self.tails * self.histogram.sum(), squeezed(self.logistic), strict=True
        ):
            outside_in = self.histogram[:: -int(side)][:32] + 1e-6
            seen = np.interp(beyond, np.r_[0, outside_in.cumsum()], np.linspace(1, 0, 33))
            places.append((15 * start + beyond * seen) / (15 + beyond))
        self.shape = 2 * np.array(places) / (1 - np.array(places)) * (1 + 0.1 * self.logistic**2 / self.age)


def ends(levels, experts, points, theirs, outcomes, series, horizon, origin, known):
    """The ends (T, K) at the quantile `levels`, for rounds in any order."""
    pool, records = Pool(levels), {}
    spreads = np.nanmean(abs(experts - np.nanmean(experts, 1, keepdims=True)), 1)
    due = [(known[t], False, t) for t in range(len(points)) if not np.isnan(outcomes[t])]
    for _, is_forecast, t in sorted(due + [(origin[t], True, t) for t in range(len(points))]):
        if is_forecast:
            records[t] = pool.forecast(series[t], horizon[t], points[t], spreads[t], theirs[t])
        else:
            pool.learn(records[t], outcomes[t])
    return np.array([records[t]["ends"] for t in range(len(points))])
