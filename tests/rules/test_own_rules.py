"""A user's rule: state by name, NumPy, and never any stale code or state."""

import sys
from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import hedgecast as hc
from hedgecast.errors import SettingError
from hedgecast.rules import RegretRule, Scalar, Stack, Vector

ETA = 1.0
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(12, 3)), rng.normal(size=12)


@dataclass(frozen=True)
class OwnHedge(RegretRule):
    name = "own-hedge"
    regret = Vector()

    def weights(self, now, w):
        w[:] = self.prior * np.exp(ETA * self.regret)

    def update(self, r):
        self.regret += r


class CompiledHedge(OwnHedge):
    compiled = True


def hedge(eta, x=X):
    return hc.replay(x, Y, hc.rules.Hedge(eta)).predictions


@pytest.mark.parametrize("rule", [OwnHedge, CompiledHedge])
def test_a_rule_sees_a_constant_of_its_module_as_it_is_now(rule, monkeypatch):
    for eta in (0.5, 2.0):
        monkeypatch.setattr(sys.modules[__name__], "ETA", eta)
        assert_allclose(hc.replay(X, Y, rule()).predictions, hedge(eta))


def test_a_sweep_through_a_class_factory_gives_each_its_own_answer():
    def made(eta):
        class Swept(OwnHedge):
            def weights(self, now, w):
                w[:] = np.exp(eta * self.regret)

        return Swept()

    for eta in (0.5, 2.0):
        assert_allclose(hc.replay(X, Y, made(eta)).predictions, hedge(eta))


def test_a_rule_need_not_think_of_sleepers():
    x = np.where(np.eye(12, 3, dtype=bool), np.nan, X)
    assert_allclose(hc.replay(x, Y, OwnHedge()).predictions, hedge(ETA, x))


@pytest.mark.parametrize(
    "wrapped", [lambda rule: rule, lambda rule: Stack([rule])], ids=["alone", "in a stack"]
)
def test_a_state_file_never_resumes_from_what_older_code_learned(tmp_path, wrapped):
    class Doubled(OwnHedge):
        unused = Vector()

        def update(self, r):
            self.regret += 2 * r

    table, state = pl.DataFrame(X).with_columns(time=np.arange(12), y=Y), tmp_path / "own.db"
    hc.combine(table[:8], rule=wrapped(OwnHedge()), state=state)
    result = hc.combine(table[8:], rule=wrapped(Doubled()), state=state)
    assert_allclose(result.forecasts["hedgecast"], hedge(2 * ETA)[8:])


def test_state_that_was_not_declared_cannot_be_written():
    class Forgetful(OwnHedge):
        def update(self, r):
            self.total = r.sum()

    with pytest.raises(SettingError, match=r"sets 'total'.*Scalar\(\)"):
        hc.replay(X, Y, Forgetful())


@pytest.mark.parametrize("is_compiled", [False, True])
def test_an_index_cannot_leave_its_vector(is_compiled):
    class Overrunning(OwnHedge):
        compiled = is_compiled
        after = Scalar()

        def update(self, r):
            self.regret[r.size] = 1.0

    with pytest.raises(IndexError):
        hc.replay(X, Y, Overrunning())


def test_counted_slots_are_refused_with_the_new_spelling():
    class Counting(RegretRule):
        name = "counting"
        vectors, scalars = 1, 1

    with pytest.raises(SettingError, match=r"hc.rules.Vector\(\)"):
        Counting()


def test_a_round_brings_its_horizon_and_state_can_be_kept_for_it():
    class ByHorizon(hc.rules.Rule):
        name = "by-horizon"
        errors = hc.rules.Array("horizons", per="series")
        mixed = Scalar("round")

        def forecast(self, now, w, mixed, loss):
            self.mixed = mixed
            return mixed + self.errors[now.horizon - 1]

        def observe(self, now, y, z, loss):
            self.errors[now.horizon - 1] = y - self.mixed
            return y

    table = pl.DataFrame({"origin": [0, 0, 2, 2], "time": [1, 2, 3, 4], "y": [11.0, 15.0, None, None]})
    result = hc.combine(table.with_columns(a=9.0, b=11.0), rule=ByHorizon())
    assert result.forecasts["hedgecast"].to_list() == [10, 10, 11, 15]
