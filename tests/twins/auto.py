"""`auto` for one series of points with three or more experts awake, where outcomes come one at a time."""

import numpy as np


class Fading:
    """A mean in which each older value counts `keep` times as much."""

    def __init__(self, keep):
        self.keep, self.total, self.count = keep, 0.0, 0.0

    def add(self, value):
        self.total, self.count = self.keep * self.total + value, self.keep * self.count + 1

    def mean(self, and_half_of=None):
        if and_half_of is not None:
            return (self.total + and_half_of / 2) / (self.count + 0.5)
        return self.total / self.count if self.count else 0.0


class Fit:
    """Fading sums of the quadratic models of the loss, along the members' distances from the first."""

    def __init__(self, members, keep):
        self.keep, self.noise = keep, Fading(keep)
        self.h, self.b = np.zeros((members, members)), np.zeros(members)
        self.echo, self.variance = np.zeros(members), np.zeros(members)

    def add(self, z, issued, y, loss, slope, usual_loss, usual_slope, unit):
        d, g = z - z[0], slope(y, issued)
        curvature = unit * (g**2 + usual_slope) / (2 * (loss(y, issued) + usual_loss))
        self.h = self.keep * self.h + curvature * np.outer(d, d)
        self.b = self.keep * self.b + d * (curvature * (issued - z[0]) - unit * g)
        score = unit * g * d
        self.variance = self.keep * self.variance + score * (score + 1.4 * self.echo)
        self.echo = 0.7 * self.echo + score
        self.noise.add(unit * loss(y, issued))
        return (self.noise.total + 1) / (self.noise.count + 1)


def mix(weights, awake, x):
    weights = weights * awake if (weights * awake).any() else 1.0 * awake
    return weights @ x / weights.sum()


def agreeing(*members):
    return np.array([members[0] if np.isclose(z, members[0], rtol=1e-14, atol=0) else z for z in members])


def replay(forecasts, outcomes, loss, slope, delay):
    """The forecasts, and each expert's proved bound."""
    n = forecasts.shape[1]
    losses, slopes, errors, last_error, running_error = map(Fading, (0.96, 0.96, 0.96, 0.0, 0.9))
    peak, earned, last, seen = 0.0, 0.0, None, []
    regret, squares, largest, potential = np.zeros(n), np.zeros(n), 0.0, 0.0
    skills = [(Fading(keep), Fading(keep), Fading(keep)) for keep in (0.85, 0.995)]
    blend, theta, unused = Fit(5, 0.995), np.full(5, 0.2), 0
    adjust, shifts = Fit(4, 0.998), np.zeros(4)
    prior, top_loss, gaps, boldness = np.array([0.85, 0.125, 0.025]), np.zeros(3), 0.0, 0.3 * np.log(3)

    def screened(given):
        awake, usual = ~np.isnan(given), errors.mean()
        centre, others = np.nanmedian(given), awake.sum() - 1
        distance = abs(given - centre)
        unit = max(usual, np.sort(distance[awake])[awake.sum() // 2])
        wild = distance > 12 * max(unit, 0 if usual else abs(centre))
        slipped = (100 * abs(given) < abs(centre)) & (distance > 3 * unit)
        suspect = np.nanmax(abs(given - np.nanmean(given))) * (others + 1) >= 12 * usual * others
        suspect |= 100 * np.nanmin(abs(given)) <= np.nanmax(abs(given))
        kept = awake & ~(suspect & (wild | slipped) & (distance > earned))
        return np.nan_to_num(given), kept, 10 * (peak or np.nanmax(abs(given)))

    def polynomial(x, kept):
        return mix(np.maximum(regret, 0) / (largest + squares + 1e-300), kept, x)

    def skill(theirs, means, everyone):
        doubt = 2 * everyone.mean() + 1e-9
        return ((means.total + doubt) / (theirs.total + doubt)) ** 6 * np.ones(n)

    def top_weights():
        weights = prior * np.exp(-boldness / gaps * (top_loss - top_loss.min())) if gaps else prior
        return weights / weights.sum()

    def forecast(given):
        x, kept, reach = screened(given)
        mean, poly = x[kept].mean(), polynomial(x, kept)
        first = agreeing(mean, poly, *(mix(skill(*s), kept, x) for s in skills), np.median(x[kept]))
        base = theta @ first
        moves = [0 if last is None else last - base, last_error.mean(), running_error.mean()]
        second = agreeing(base, *(base + np.clip(moves, -reach, reach)))
        best = adjusted = base + shifts @ (second - base)
        if min(seen, default=0) >= 0:
            best = max(best, min(base, 0))
            if len(set(seen) - {0}) < 2:
                best = min(best, max([base, 0, *seen]))
        third = agreeing(best, mean, poly)
        return first, base, second, adjusted, third, top_weights() @ third

    def learn(given, outcome, first, base, second, adjusted, third, issued):
        nonlocal peak, earned, last, regret, squares, largest, potential, unused, top_loss, gaps
        x, kept, reach = screened(given)
        mean, low, high = x[kept].mean(), np.nanmin(given), np.nanmax(given)
        nearest, wild = np.clip(outcome, low, high), high if outcome > mean else low
        if kept.sum() < np.isfinite(given).sum():
            if abs(outcome - wild) < abs(outcome - mean):
                earned = max(earned, 4 * abs(wild - mean))
            else:
                nearest = mean
        y = issued if abs(outcome - nearest) > reach else outcome
        peak = max(0.995 * peak, min(abs(outcome - mean), reach))
        usual = losses.mean(loss(y, mean)), slopes.mean(slope(y, mean) ** 2)
        unit = (y == outcome) / usual[0]
        losses.add(loss(y, mean))
        slopes.add(slope(y, mean) ** 2)
        errors.add(min(abs(x - y)[kept].mean(), reach))

        shadow = polynomial(x, kept)
        r = kept * slope(y, shadow) * np.where(np.isclose(x, shadow, rtol=1e-14, atol=0), 0, shadow - x)
        potential += min((r > 0).sum(), (r**2 / (largest + squares)).sum() if largest else np.inf)
        regret, squares, largest = regret + r, squares + r**2, max(largest, (r**2).max())
        for theirs, means, everyone in skills:
            theirs.add(kept * unit * loss(y, x))
            means.add(kept * unit * loss(y, mean))
            everyone.add(unit * loss(y, mean))

        caution, unused = 10 * blend.add(first, base, y, loss, slope, *usual, unit), unused + 1
        if unused >= 0.0201 * blend.noise.count:
            unused, curvature = 0, blend.h + caution * np.eye(5)
            for i, j in zip(*np.tril_indices(5, -1), strict=True):
                way = np.eye(5)[i] - np.eye(5)[j]
                step = way @ (blend.b + 0.2 * caution - curvature @ theta) / (way @ curvature @ way)
                theta[:] += way * np.clip(step, -theta[i], theta[j])

        last = min((y, outcome), key=lambda value: abs(value - (last or 0)))
        last_error.add(np.clip(y - base, -reach, reach))
        running_error.add(np.clip(y - base, -reach, reach))
        noise = adjust.add(second, adjusted, y, loss, slope, *usual, unit)
        for i in range(1, 4):
            shifts[i], own = 0, adjust.h[i, i]
            pull = adjust.b[i] - adjust.h[i] @ shifts
            doubt = (3 * max(adjust.variance[i], noise * own) / (pull**2 + 1e-100)) ** 2
            shifts[i] = np.clip(pull / (own + 10 * noise) / (1 + doubt), -0.5, 1)
        seen.append(outcome)

        costs, weights = loss(y, third) - loss(y, third).min(), top_weights()
        mixed = -np.log(weights @ np.exp(-boldness / gaps * costs)) * gaps / boldness if gaps else 0
        top_loss, gaps = top_loss + costs, gaps + max(0, weights @ costs - mixed)

    made = []
    for t in range(len(outcomes) + delay):
        if t < len(outcomes):
            made.append(forecast(forecasts[t]))
        if t >= delay:
            learn(forecasts[t - delay], outcomes[t - delay], *made[t - delay])
    proved = gaps * (1 - np.log(prior[2]) / boldness) + np.sqrt(potential * (largest + squares))
    return np.array([notes[-1] for notes in made]), proved
