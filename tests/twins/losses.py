"""Each loss as (value, slope), both of an outcome y, a forecast p and a level or class a."""

from math import copysign, log, sqrt

EDGE = 2.0**-50  # log loss keeps probabilities this far from 0 and 1


def sign(x):
    return copysign(1, x) if x else 0


def inside(p):
    return min(max(p, EDGE), 1 - EDGE)


POINTS = {
    "squared": (lambda y, p, a: (y - p) ** 2, lambda y, p, a: 2 * (p - y)),
    "absolute": (lambda y, p, a: abs(y - p), lambda y, p, a: sign(p - y)),
    "percentage": (lambda y, p, a: abs((y - p) / y), lambda y, p, a: sign(p - y) / abs(y)),
    "pinball": (lambda y, p, a: max(a * (y - p), (1 - a) * (p - y)), lambda y, p, a: (p > y) - a),
    "log": (
        lambda y, p, a: -y * log(inside(p)) - (1 - y) * log(1 - inside(p)),
        lambda y, p, a: (inside(p) - y) / (inside(p) * (1 - inside(p))),
    ),
    "brier": (lambda y, p, a: (y - p) ** 2, lambda y, p, a: 2 * (p - y)),
    "hellinger": (
        lambda y, p, a: ((sqrt(p) - sqrt(y)) ** 2 + (sqrt(abs(1 - p)) - sqrt(1 - y)) ** 2) / 2,
        lambda y, p, a: (sqrt((1 - y) / max(1 - p, 1e-24)) - sqrt(y / max(p, 1e-24))) / 2,
    ),
    "zero-one": (lambda y, p, a: abs(y - (p >= 0.5)), None),
}
CLASSES = {
    "brier": (lambda y, p, a: (p - (y == a)) ** 2, lambda y, p, a: 2 * (p - (y == a))),
    "log": (
        lambda y, p, a: -log(inside(p)) if y == a else 0,
        lambda y, p, a: -1 / inside(p) if y == a else 0,
    ),
}
