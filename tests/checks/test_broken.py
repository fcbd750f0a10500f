"""Each check fails on a rule that is broken on purpose, so none of them passes by saying nothing."""

from dataclasses import dataclass

import pytest

from checks.interpreter import interpreted
from checks.named import CHECKS, run_check, withstands
from hedgecast.rules import Hedge, MLPoly


@dataclass(frozen=True, kw_only=True)
class Hoarder(MLPoly):
    """Keeps the last outcome outside its state, so that it crosses pools, copies and corrections."""

    last = [0.0]  # noqa: RUF012

    def wire(self, target, experts):
        Hoarder.last[0] = 0.0
        return super().wire(target, experts)

    @staticmethod
    def observe(s, now, y, z, loss):
        Hoarder.last[0] = y
        return y

    @staticmethod
    def forecast(s, now, w, mixed, loss):
        return mixed + 0.1 * Hoarder.last[0]


class Scribbler(MLPoly):
    """Keeps something in scratch space from one call to the next."""

    @staticmethod
    def forecast(s, now, w, mixed, loss):
        s.spare[-1] += 0.01
        return mixed + s.spare[-1]


class ShortSeller(MLPoly):
    @staticmethod
    def weights(s, now, w):
        w[:] = now.c * (0.01 + s.vectors[0])


class Contrarian(MLPoly):
    """Follows the experts that have done worse than itself."""

    @staticmethod
    def weights(s, now, w):
        w[:] = now.c * s.prior * (s.vectors[0] <= 0)


class Boaster(MLPoly):
    @staticmethod
    def certificate(s, bound):
        MLPoly.certificate(s, bound)
        bound /= 20


class Hasty(Hedge):
    @property
    def params(self):
        return (1.001 * self.eta,)


class Partial(MLPoly):
    """Favours the first column."""

    @staticmethod
    def weights(s, now, w):
        MLPoly.weights(s, now, w)
        w[0] *= 2


class Impatient(MLPoly):
    """Learns a little from each outcome before the batch is complete."""

    @staticmethod
    def observe(s, now, y, z, loss):
        s.vectors[1] = 0.9 * s.vectors[1] + now.losses
        return y


class Restless(MLPoly):
    """Forecasting changes its state."""

    @staticmethod
    def weights(s, now, w):
        MLPoly.weights(s, now, w)
        s.vectors[0] += 0.1


class Counter(MLPoly):
    """Depends on the number of experts without saying so, and gives everyone some weight."""

    @staticmethod
    def weights(s, now, w):
        MLPoly.weights(s, now, w)
        w += now.c / w.size


class Published(MLPoly):
    """The form for losses in [0, 1], with 1 in place of the largest regret."""

    @staticmethod
    def weights(s, now, w):
        w[:] = now.c * s.prior * s.vectors[0].clip(0) / (1 + s.vectors[1])


BROKEN = {
    "no_leak": Hoarder(),
    "weights_explain_the_forecast": ShortSeller(),
    "regret_is_within_the_bound": Contrarian(),
    "shadow_is_within_the_bound_less_drift": Boaster(),
    "the_proved_part_suffices_for_prompt_outcomes": Boaster(),
    "agrees_with_its_twin": Hasty(eta=0.7),
    "streaming_equals_replay": Restless(),
    "one_by_one_equals_replay": Restless(),
    "order_of_experts_is_irrelevant": Partial(),
    "order_of_rows_and_series_is_irrelevant": Impatient(),
    "pools_are_separate_runs": Hoarder(),
    "chunks_equal_one_pass": Scribbler(),
    "resume_is_exact": Hoarder(),
    "growing_equals_having_known": Counter(),
    "corrections_equal_relearning": Hoarder(),
    "zero_prior_silences_an_expert": Counter(),
    "units_are_irrelevant": Published(),
    "an_expert_yet_to_join_is_irrelevant": Counter(),
}


@pytest.mark.parametrize("check", CHECKS)
@interpreted
def test_a_broken_rule_fails(check):
    with pytest.raises(AssertionError):
        run_check(
            check, BROKEN[check], ["squared"], games=40, count=300 if check.startswith("regret") else 12
        )


@interpreted
def test_a_broken_rule_falls_to_an_adversary():
    with pytest.raises(AssertionError, match="above the bound"):
        withstands(Boaster(), "greedy")
