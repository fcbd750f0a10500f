"""Each check fails on a rule that is broken on purpose, so none of them passes by saying nothing."""

from dataclasses import dataclass

import pytest

from checks.interpreter import interpreted
from checks.named import CHECKS, run_check, withstands
from hedgecast.rules import Hedge, MLPoly, Scalar


@dataclass(frozen=True, kw_only=True)
class Hoarder(MLPoly):
    """Keeps the last outcome outside its state, so that it crosses pools, copies and corrections."""

    last = [0.0]  # noqa: RUF012

    def wire(self, target, experts):
        Hoarder.last[0] = 0.0
        return super().wire(target, experts)

    def observe(self, now, y, z, loss):
        Hoarder.last[0] = y
        return y

    def forecast(self, now, w, mixed, loss):
        return mixed + 0.1 * Hoarder.last[0]


class Scribbler(MLPoly):
    """Keeps something in scratch space from one call to the next."""

    scribble = Scalar("call")

    def forecast(self, now, w, mixed, loss):
        self.scribble += 0.01
        return mixed + self.scribble


class ShortSeller(MLPoly):
    def weights(self, now, w):
        w[:] = now.c * (0.01 + self.regret)


class Contrarian(MLPoly):
    """Follows the experts that have done worse than itself."""

    def weights(self, now, w):
        w[:] = now.c * self.prior * (self.regret <= 0)


class Boaster(MLPoly):
    def certificate(self, bound):
        MLPoly.certificate(self, bound)
        bound /= 20


class Hasty(Hedge):
    @property
    def rate(self):
        return 1.001 * self.eta


class Partial(MLPoly):
    """Favours the first column."""

    def weights(self, now, w):
        MLPoly.weights(self, now, w)
        w[0] *= 2


class Impatient(MLPoly):
    """Learns a little from each outcome before the batch is complete."""

    def observe(self, now, y, z, loss):
        self.squares = 0.9 * self.squares + now.losses
        return y


class Restless(MLPoly):
    """Forecasting changes its state."""

    def weights(self, now, w):
        MLPoly.weights(self, now, w)
        self.regret += 0.1


class Counter(MLPoly):
    """Depends on the number of experts without saying so, and gives everyone some weight."""

    def weights(self, now, w):
        MLPoly.weights(self, now, w)
        w += now.c / w.size


class Published(MLPoly):
    """The form for losses in [0, 1], with 1 in place of the largest regret."""

    def weights(self, now, w):
        w[:] = now.c * self.prior * self.regret.clip(0) / (1 + self.squares)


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
    "threads_are_irrelevant": Restless(),
    "chunks_equal_one_pass": Scribbler(),
    "resume_is_exact": Hoarder(),
    "growing_equals_having_known": Counter(),
    "corrections_equal_one_pass": Hoarder(),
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
