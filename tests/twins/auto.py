"""`auto` as docs/auto.md gives it, for pools, horizons and quantiles, with no prior, confidences or weights."""

from collections import defaultdict
from types import SimpleNamespace as Notes

import numpy as np
from scipy.optimize import nnls
from scipy.special import ndtri

from twins import rules

TIE = 2.0**-46


def on_simplex(h, b):
    """Minimise w'Hw / 2 - b'w. On the simplex that is |Aw|^2, whose least is in the direction of this fit."""
    root = np.linalg.cholesky(h).T
    a = root - np.linalg.solve(root.T, b)[:, None]
    w = nnls(np.vstack([a / np.abs(a).max(), np.ones(b.size)]), np.eye(b.size + 1)[-1])[0]
    return w / w.sum()


def ridged(h, ridge):
    ridge += 1e-9 * np.trace(h)
    return h + ridge * np.eye(len(h)), ridge


def agreeing(*members):
    return np.array([members[0] if abs(z - members[0]) <= TIE * abs(members[0]) else z for z in members])


class Running:
    """A mean over batches: of all that there were, until that would take in less than 1 - keep of a new one."""

    def __init__(self, keep):
        self.keep, self.count, self.mean = keep, 0, 0.0

    def add(self, value, count=None):
        self.count = count or self.count + 1
        self.mean = self.mean + max(1 - self.keep, 1 / self.count) * (value - self.mean)


class Fading:
    """A mean with weights that fade."""

    def __init__(self, keep):
        self.keep, self.total, self.count = keep, 0.0, 0.0

    def add(self, total, count=1):
        self.total, self.count = self.keep * self.total + total, self.keep * self.count + count

    def mean(self, own=0.0, share=0.0):
        return (self.total + share * own) / (self.count + share) if self.count + share else 0.0


class Group:
    """The sums of one horizon or series."""

    def __init__(self, terms):
        self.h, self.b, self.theta = np.zeros((terms, terms)), np.zeros(terms), None


class Schedule:
    """When to solve again."""

    def __init__(self, keep, news):
        self.keep, self.news, self.seen, self.unseen, self.faded = keep, news, 0.0, 0.0, 1.0

    def step(self, size):
        """Take in a batch. Returns what the past is multiplied by, and whether to solve."""
        keep = self.keep if self.seen or self.unseen else 1.0
        self.seen, self.unseen, self.faded = keep * self.seen, keep * self.unseen + size, keep * self.faded
        due = self.unseen > self.news * self.seen or self.faded < 1 / 101
        if due:
            self.seen, self.unseen, self.faded = self.seen + self.unseen, 0.0, 1.0
        return keep, due


class LeastSquares:
    def __init__(self, terms, parts, solve):
        self.parts, self.solve, self.noise, self.cost, self.rounds = parts, solve, 0.0, 0.0, 0.0
        self.horizons, self.series = defaultdict(lambda: Group(terms)), defaultdict(lambda: Group(terms))
        self.schedule, self.schedules = Schedule(0.998, 0.05), defaultdict(lambda: Schedule(0.97, 0.5))
        self.pool = Group(terms)

    def refit(self, group):
        group.theta = self.solve(group.h + 3 * self.pool.h, group.b + 3 * self.pool.b, self.noise)

    @staticmethod
    def absorb(group, keep, rows):
        group.h = keep * group.h + sum(row.curvature * np.outer(row.d, row.d) for row in rows)
        group.b = keep * group.b + sum(row.pull * row.d for row in rows)

    def update_pool(self, rows):
        keep, due = self.schedule.step(sum(row.size for row in rows))
        for horizon in {1, *self.horizons, *(row.horizon for row in rows)}:
            self.absorb(self.horizons[horizon], keep, [row for row in rows if row.horizon == horizon])
        self.cost = keep * self.cost + sum(row.cost for row in rows)
        self.rounds = keep * self.rounds + len(rows) / self.parts
        if due:
            self.pool.h = sum(group.h for group in self.horizons.values()) / self.rounds
            self.pool.b = sum(group.b for group in self.horizons.values()) / self.rounds
            self.noise = self.cost / self.rounds
            for group in self.horizons.values():
                self.refit(group)

    def update_series(self, series, rows):
        keep, due = self.schedules[series].step(sum(row.size for row in rows))
        self.absorb(self.series[series], keep, rows)
        if due:
            self.refit(self.series[series])

    def coefficients(self, series, horizon):
        solved = [h for h, group in self.horizons.items() if h <= horizon and group.theta is not None]
        if not solved:
            return None
        pooled, own = self.horizons[max(solved)].theta, self.series[series].theta
        return pooled if own is None else 0.75 * pooled + 0.25 * own


class Skill:
    def __init__(self, keep, parts):
        self.theirs, self.means, self.total, self.parts = Fading(keep), Fading(keep), Fading(keep), parts

    def update(self, cells):
        self.theirs.add(sum(c.unit * c.heard * c.losses for c in cells))
        self.means.add(sum(c.unit * c.heard * c.mean_loss for c in cells))
        self.total.add(sum(c.unit * c.mean_loss for c in cells), np.sqrt(len(cells) / self.parts))

    def weights(self, heard):
        doubt = 10 * self.total.mean() + 1e-9
        w = heard * ((self.means.total + doubt) / (self.theirs.total + doubt)) ** 6
        return w / w.sum()


class Series:
    def __init__(self, auto):
        self.error, self.loss, self.mean_loss, self.slope = (Fading(0.97) for _ in range(4))
        self.peak, self.last, self.negative, self.outcomes, self.batch = 0.0, 0.0, False, [], []
        self.polys = [rules.MLPoly(np.ones(auto.n), None, None) for _ in auto.levels]
        self.running_error, self.level, self.last_outcome = Running(0.9), Running(0.3), 0.0
        self.jumped, self.height = False, Running(0.97)
        self.horizon_error, self.horizon_last = defaultdict(lambda: Running(0.9)), defaultdict(float)
        self.origin, self.age, self.waits = None, 0, []


class Auto:
    def __init__(self, n, loss):
        self.n, self.loss, self.levels, parts = n, loss, loss.levels, len(loss.levels)
        self.series, self.batch = defaultdict(lambda: Series(self)), []
        self.log_loss, self.revision = Fading(0.97), Fading(0.97)
        self.record, self.par, self.licence = Fading(0.98), Fading(0.98), np.zeros(n)
        self.skill, self.slow_skill, self.seated = Skill(0.9, parts), Skill(0.98, parts), np.zeros(n, bool)
        self.fit = LeastSquares(n + 2, parts, self.solve_fit)
        self.prior = np.array([0.02, 0.06, 0.12, 0.8, 4][: 4 + (parts > 1)])
        self.prior /= self.prior.sum()
        self.blend, self.blend_noise = Group(self.prior.size), Fading(0.97)
        self.blend_seen = 0.0
        self.correction = LeastSquares(
            8, parts, lambda h, b, noise: np.linalg.solve(ridged(h, 3 * noise)[0], b)
        )
        self.squares, self.pool_error = Running(0.99), 0.0
        self.belief = self.h = self.b = self.variance = self.echo = self.tested = self.recent = 0.0
        self.top = rules.AdaHedge(np.array([0.94, 0.05, 0.01]), Notes(boldness=0.4), None)

    def solve_fit(self, h, b, noise):
        used = np.append([True, True], self.seated & (self.seated.sum() <= 26))
        h, ridge = ridged(h[np.ix_(used, used)], used.sum() * noise)
        w = np.zeros(used.size)
        w[used] = on_simplex(h, b[used] + ridge * 0.5 * (np.arange(used.sum()) < 2))
        return w

    def screen(self, own, given):
        """Who is heard; how far each departs, in s; the centre; and the reach."""
        awake, x, u = ~np.isnan(given), np.nan_to_num(given), own.error.mean()
        count, sizes, heard, departures = awake.sum(), abs(x[awake]), awake.copy(), np.zeros(self.n)
        leeway = 1 + 9 / max(own.error.count, 1) ** 2
        reach, m = 10 * (leeway * max(own.peak, u) if own.peak else sizes.max()), np.median(x[awake])
        stray = abs(count * x[awake] - x.sum()).max() >= 12 * u * (count - 1)
        small = 50 * sizes.min() <= sizes.max() and abs(x.sum()) >= 3 * u * (count - 1)
        if count > 1 and (stray or small) and (count > 2 or u):
            s = max(u, np.sort(abs(x[awake] - m))[count // 2])
            if count == 2:
                m = min(np.sort(x[awake]), key=lambda p: abs(p - own.last))
                s = max(u, abs(m - own.last))
            distance = abs(x - m)
            tiny = (50 * abs(x) < abs(m)) & (distance > 3 * s) & ((x != 0) | (own.last != 0))
            departures = (
                awake * (tiny | (distance > 12 * (leeway * s if u else max(s, abs(m))))) * distance / s
            )
            slip = (distance > 6 * abs(m)) | (tiny & (x != 0)) | ((x < 0) & (m >= 0) & (not own.negative))
            par = self.par.total * np.ones(self.n)
            ratio = np.where(par > 0, self.record.total / np.where(par > 0, par, 1), np.inf)
            trusted = ratio < min(1.25 * ratio[awake].min(), 0.9)
            heard &= (departures <= np.maximum(self.licence, 0)) | (trusted & ~slip & (self.licence >= 0))
        return x, heard, departures, m, reach

    def forecast(self, series, horizon, origin, table, part):
        own, parts = self.series[series], len(table)
        x, heard, _, _, reach = self.screen(own, table[part])
        mean, median, low, high = (f(x[heard]) for f in (np.mean, np.median, np.min, np.max))
        poly = own.polys[part].shares(heard * 1.0, x) @ x
        theta = self.fit.coefficients(series, horizon)
        d = np.append([median - mean, 0], heard * (x - mean))
        if theta is not None and self.seated.sum() > 26:
            theta = theta * (np.arange(theta.size) < 2)
        fitted = mean + (0.75 * d[0] if theta is None else theta @ d)
        members, centres = (
            [mean, self.skill.weights(heard) @ x, poly, fitted],
            table[[parts // 2, (parts - 1) // 2]].mean(0),
        )
        if parts > 1:
            w, score = self.slow_skill.weights(heard), ndtri(self.levels[part])
            mixed, centre = w @ x, w @ np.nan_to_num(centres)
            variance = w @ (np.nan_to_num(centres) - centre) ** 2
            shift = np.sign(score) * (
                np.sqrt((mixed - centre) ** 2 + score**2 * variance) - abs(mixed - centre)
            )
            members.append(max(mixed + np.clip(shift, -reach, reach), 0 if low >= 0 else -np.inf))
        members = agreeing(*members)
        blend = (self.prior if self.blend.theta is None else self.blend.theta) @ members

        own.origin, own.age = origin, own.age + (origin != own.origin)
        u, inputs, fade, estimate = own.error.mean() if own.waits else 0, np.zeros(8), 0.0, 0.0
        jump = False
        if u:
            width = np.nanmean(np.clip(table[part] - centres, -reach, reach))
            errors = own.running_error.mean, own.horizon_last[horizon], own.horizon_error[horizon].mean
            outcomes = own.last_outcome - blend + width, own.level.mean - blend + width
            inputs = np.array(
                [*errors, *outcomes, (high - low) / 2, width if parts > 1 else u, u * self.pool_error]
            )
            strange = (inputs / u) ** 2 / (25 * (self.squares.mean + 0.25)) * (self.squares.count > 0)
            strange[4] *= 4 if own.jumped else 1
            r, jump = max(1, strange.max()), strange[4] > 1
            fade = (
                0.0 if low == high == 0 else 1 / (r * max(1, own.age / (min(own.waits[-2:]) + 2)) ** 2) ** 2
            )
            if min(own.outcomes) >= 0 and own.height.mean > 0 <= blend - width:
                fade *= min(1, (blend - width) / (0.6 * own.height.mean)) ** 2
            theta = self.correction.coefficients(series, horizon)
            estimate = 0.0 if theta is None else fade * theta @ inputs
        corrected = blend + self.belief * estimate
        if min(own.outcomes, default=0) >= 0:
            corrected = max(corrected, min(blend, 0))
            if len(set(own.outcomes) - {0}) < 2:
                corrected = min(corrected, max([blend, 0, *own.outcomes]))
        choices = agreeing(corrected, mean, poly)
        ours = self.top.shares(np.ones(3), choices) @ choices
        made = {
            "jump": jump,
            "median": median,
            "fitted": fitted,
            "members": members,
            "blend": blend,
            "choices": choices,
        }
        return Notes(**made, u=u, inputs=inputs, fade=fade, estimate=estimate, corrected=corrected, ours=ours)

    def observe(self, series, horizon, table, part, outcome, first, made):
        own, a = self.series[series], self.levels[part]
        x, heard, departures, m, reach = self.screen(own, table[part])
        right, mean = (departures > 0) & (abs(outcome - x) < abs(outcome - m)), x[heard].mean()
        low, high = x[heard | right].min(), x[heard | right].max()
        c = Notes(series=series, horizon=horizon, part=part, heard=heard, made=made, reach=reach, x=x)
        c.votes, c.proved = np.where(right, 1, -np.sign(departures)), right * departures
        c.peak, c.wild = (
            min(max(abs(outcome - mean), abs(first - mean)), reach),
            not low - reach <= outcome <= high + reach,
        )
        c.y = y = made.ours if c.wild else outcome
        c.first = first if low - reach <= first <= high + reach else None if c.wild else y
        first = y if c.first is None else c.first
        c.losses = heard * np.array([self.loss.value(y, p, a) for p in x])
        c.average, c.mean_loss = c.losses[heard].mean(), self.loss.value(y, mean, a)
        c.error, c.slope = min(abs(x - first)[heard].mean(), reach), self.slope(y, mean, a) ** 2
        c.usual = own.loss.mean(c.average, 0.4)
        typical = np.exp(self.log_loss.mean()) if self.log_loss.count else c.usual
        c.unit = 0.0 if c.wild else 1 / np.clip(typical, c.usual / 10, c.usual * 10)
        c.revision = min(self.loss.value(y, first, a) / c.usual, 100)
        c.unit /= 1 + self.revision.mean() * (first == y)

        def row(z, base, d, share=1.0):
            cost, slope = self.loss.value(y, z, a), self.slope(y, z, a)
            curvature = (slope**2 + own.slope.mean(c.slope, 0.4)) / (
                2 * (cost + own.mean_loss.mean(c.mean_loss, 0.4))
            )
            pull, curvature = c.unit * (curvature * (z - base) - slope), c.unit * curvature
            return Notes(
                d=d, horizon=horizon, cost=c.unit * cost, pull=share * pull, curvature=share * curvature
            )

        c.fit = row(made.fitted, mean, np.append([made.median - mean, 0], heard * (x - mean)))
        c.fit.size = c.fit.curvature * np.ptp(x[heard]) ** 2
        c.blend = row(made.blend, made.members[0], made.members - made.members[0])
        c.correction = row(made.corrected, made.blend, made.inputs, made.fade)
        c.correction.size = c.correction.curvature * made.inputs @ made.inputs
        c.record = row(made.corrected, made.blend, made.estimate)
        shadow = own.polys[part].shares(heard * 1.0, x) @ x
        c.regret = (
            heard * self.slope(y, shadow, a) * np.where(abs(shadow - x) > TIE * abs(shadow), shadow - x, 0)
        )
        costs = np.array([self.loss.value(y, z, a) for z in made.choices])
        c.top_regret = self.top.shares(np.ones(3), made.choices) @ costs - costs
        own.outcomes.append(outcome)
        own.batch.append(c)
        self.batch.append(c)

    def slope(self, y, z, a):
        return self.loss.slope(y, y if abs(z - y) <= TIE * abs(z) else z, a)

    def central(self, cells):
        """The cells that give inputs, each with its error."""
        cells = [c for c in cells if c.part == len(self.levels) // 2 and c.first is not None]
        return [(c, np.clip(c.first - c.made.blend, -c.reach, c.reach)) for c in cells]

    def update_pool(self):
        cells, self.batch = self.batch, []
        if not cells:
            return
        if tame := [c for c in cells if not c.wild]:
            self.log_loss.add(sum(np.log(c.usual) for c in tame), len(tame))
            self.revision.add(sum(c.revision for c in tame), len(tame))
        self.record.add(sum(c.unit * c.losses for c in cells))
        self.par.add(sum(c.unit * c.heard * c.average for c in cells))
        votes, proved = sum(c.votes for c in cells), np.max([c.proved for c in cells], 0)
        lost = np.where(self.licence > 0, 0, -1)
        self.licence = np.select(
            [votes > 0, votes < 0], [np.maximum(self.licence, 4 * proved), lost], self.licence
        )
        self.skill.update(cells)
        self.slow_skill.update(cells)
        self.seated |= np.any([c.heard for c in tame] or [self.seated], 0)
        self.fit.update_pool([c.fit for c in tame])

        rows = [c.blend for c in tame]
        LeastSquares.absorb(self.blend, 0.97, rows)
        self.blend_noise.add(sum(row.cost for row in rows), np.sqrt(len(rows) / len(self.levels)))
        self.blend_seen *= 0.97
        if np.trace(self.blend.h) > 1.05 * self.blend_seen:
            h, ridge = ridged(self.blend.h, 8 * self.blend_noise.mean())
            self.blend.theta, self.blend_seen = (
                on_simplex(h, self.blend.b + ridge * self.prior),
                np.trace(self.blend.h),
            )

        if errors := [np.clip(error / c.made.u, -5, 5) for c, error in self.central(cells) if c.made.u]:
            self.pool_error = np.mean(errors)
        if squares := [(c.made.inputs / c.made.u) ** 2 for c in cells if c.made.u]:
            limit = 25 * (self.squares.mean + 0.25) if self.squares.count else np.inf
            self.squares.add(np.minimum(squares, limit).mean(0))
        taught = [c for c in tame if c.made.fade]
        self.correction.update_pool([c.correction for c in taught])
        h, b = (
            sum(c.record.curvature * c.record.d**2 for c in taught),
            sum(c.record.pull * c.record.d for c in taught),
        )
        self.recent = 0.7 * self.recent + np.array([h, b])
        e, noise = b - self.belief * h, self.correction.noise
        self.h, self.b, self.tested = 0.998 * self.h + h, 0.998 * self.b + b, self.tested + (h > 0)
        self.variance, self.echo, self.belief = (
            0.998 * self.variance + e * (e + 1.4 * self.echo),
            0.7 * self.echo + e,
            0.0,
        )
        if self.b > 0:
            q = (1.5 + 5 / self.tested) * max(self.variance, noise * self.h) / self.b**2
            self.belief = min(1, self.b / ((self.h + 6 * noise) * (1 + q**2)))
            recent_h, recent_b = self.recent
            error = np.sqrt(max(self.variance, noise * self.h) / self.h / recent_h)
            self.belief = min(self.belief, max(recent_b / recent_h + error, 0))
        self.top.update(0.0, -sum(c.top_regret for c in cells))

    def update_series(self, series):
        own = self.series[series]
        cells, own.batch = own.batch, []
        if not cells:
            return
        for running, name in {
            own.error: "error",
            own.loss: "average",
            own.mean_loss: "mean_loss",
            own.slope: "slope",
        }.items():
            running.add(np.mean([getattr(c, name) for c in cells]))
        own.peak, own.negative = (
            max(0.995 * own.peak, *(c.peak for c in cells)),
            own.negative or any(c.y < 0 for c in cells),
        )
        own.last = np.mean([own.last if c.wild else c.y for c in cells])
        for part, poly in enumerate(own.polys):
            if regrets := [c.regret for c in cells if c.part == part]:
                poly.update(0.0, -sum(regrets))
        self.fit.update_series(series, [c.fit for c in cells if not c.wild])
        self.correction.update_series(series, [c.correction for c in cells if not c.wild and c.made.fade])
        if central := self.central(cells):
            own.running_error.add(np.mean([error for _, error in central]))
            own.level.add(level := np.mean([c.first for c, _ in central]))
            own.height.add(np.mean([c.first - error for c, error in central]))
            own.jumped = any(c.made.jump for c, _ in central)
            own.level.mean = level if own.jumped else own.level.mean
            for horizon in sorted({c.horizon for c, _ in central}):
                here = [(c.first, error) for c, error in central if c.horizon == horizon]
                own.last_outcome, own.horizon_last[horizon] = np.mean(here, 0)
                own.horizon_error[horizon].add(own.horizon_last[horizon], own.level.count)
            own.waits, own.age = [*own.waits, own.age], 0


def play(rounds, loss, first=None):
    """The forecasts (T, K) of one pool. `first` is the outcomes as first reported, if they were revised."""
    count, parts, n = rounds.forecasts.shape
    auto, made, issued, before = Auto(n, loss), {}, np.zeros((count, parts)), -np.inf
    horizon = np.ones(count, int) if rounds.horizon is None else rounds.horizon
    first = rounds.outcomes if first is None else first
    for now in np.unique(rounds.origin):
        for t in np.flatnonzero((before < rounds.known) & (rounds.known <= now) & ~np.isnan(rounds.outcomes)):
            for k in range(parts):
                auto.observe(
                    rounds.stream[t],
                    horizon[t],
                    rounds.forecasts[t],
                    k,
                    rounds.outcomes[t],
                    first[t],
                    made[t, k],
                )
        auto.update_pool()
        for t in np.flatnonzero(rounds.origin == now):
            auto.update_series(rounds.stream[t])
            for k in range(parts):
                made[t, k] = auto.forecast(rounds.stream[t], horizon[t], now, rounds.forecasts[t], k)
                issued[t, k] = made[t, k].ours
        before = now
    return np.sort(issued, axis=1)
