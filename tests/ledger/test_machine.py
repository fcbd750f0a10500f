"""Any sequence of deliveries, repeats, corrections and restarts agrees with a plain model."""

import tempfile
from copy import deepcopy
from pathlib import Path

import polars as pl
import pytest
from feeding import RULE_H, facts, sql
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

import hedgecast as hc
from hedgecast.jobs.record import track_record
from hedgecast.ledger import repair

SLOTS = st.tuples(st.sampled_from("ab"), st.integers(1, 5))
VALUES = st.sampled_from([0.0, 1.0, 3.0])
FORECASTS = st.tuples(VALUES, VALUES)
SCHEMA = {"series": pl.String, "time": int, "origin": int, "y": float, "A": float, "B": float}


class Model:
    """Each unit of absolute loss halves an expert's weight."""

    def __init__(self, pooled):
        self.pooled = pooled
        self.rounds, self.issued = {}, {}  # by series, time and origin
        self.versions = {}  # by series and time: each value, and from when it may be used

    def together(self, one, other):
        return self.pooled or one == other

    def tell(self, slot, y):
        versions = self.versions.setdefault(slot, [])
        if versions and y == versions[-1][0]:
            return
        since = slot[1]
        if versions and any(key[:2] == slot for key in self.rounds):  # no origin so far knew of a correction
            since = max(since, *(key[2] for key in self.rounds if self.together(key[0], slot[0])))
        versions.append((y, since))

    def forecast(self, series, origin, forecasts):
        weights = [1.0, 1.0]
        for key, given in self.rounds.items():
            known = [y for y, since in self.versions.get(key[:2], []) if since <= origin]
            if known and self.together(key[0], series):
                weights = [w / 2 ** abs(x - known[-1]) for w, x in zip(weights, given, strict=True)]
        return sum(w * x for w, x in zip(weights, forecasts, strict=True)) / sum(weights)

    def deliver(self, rounds, outcomes):
        for slot, y in outcomes.items():
            self.tell(slot, y)
        self.rounds |= rounds
        for key in rounds.keys() - self.issued.keys():
            self.issued[key] = self.forecast(key[0], key[2], rounds[key])

    def scored(self):
        return [(key, self.versions[key[:2]][-1][0]) for key in self.rounds if key[:2] in self.versions]


@seed(0)
@settings(
    max_examples=20,
    stateful_step_count=14,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
class Deliveries(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.state, self.files = Path(self.folder.name, "s.db"), []
        self.undone = []  # what each run would be taken back to

    def teardown(self):
        self.folder.cleanup()

    def frame(self, rounds, outcomes):
        rows = [(*key, None, *forecasts) for key, forecasts in rounds.items()]
        rows += [(*slot, None, y, None, None) for slot, y in outcomes.items()]
        return pl.DataFrame(rows, SCHEMA, orient="row")

    def send(self, rounds, outcomes, **options):
        model = self.model
        before = self.files and (deepcopy(model), self.files.copy(), facts(self.state))
        result = hc.combine(self.frame(rounds, outcomes), state=self.state, **options)
        if before and facts(self.state) != before[2]:
            self.undone.append(before)
        for key in rounds if options.get("reissue") else ():
            del model.issued[key]
        model.deliver(rounds, outcomes)
        self.files.append((rounds, outcomes))
        forecasts, summary, scored = result.forecasts["hedgecast"].to_list(), result.summary, model.scored()
        assert forecasts[: len(rounds)] == pytest.approx([model.issued[key] for key in rounds])
        assert (summary["rounds"], summary["scored"]) == (len(model.rounds), len(scored))
        if scored:
            loss = sum(abs(model.issued[key] - y) for key, y in scored)
            assert summary["loss"]["combined"] == pytest.approx(loss / len(scored))
            pools = [sum(abs(model.rounds[key][i] - y) for key, y in scored) for i in (0, 1)]
            assert summary["regret"] == pytest.approx(loss - min(pools), abs=1e-9)
            assert summary["regret"] <= summary["bound"]

    @initialize(pooled=st.booleans())
    def start(self, pooled):
        self.model, self.today = Model(pooled), 0
        self.send({("a", 1, 0): (0.0, 1.0)}, {}, **RULE_H, pool="all" if pooled else "none")

    @rule(
        data=st.data(),
        wait=st.integers(0, 1),
        ahead=st.dictionaries(st.tuples(st.sampled_from("ab"), st.integers(1, 2)), FORECASTS),
    )
    def a_day(self, data, wait, ahead):
        self.today += wait
        rounds = {(series, self.today + h, self.today): given for (series, h), given in ahead.items()}
        pending = sorted({key[:2] for key in self.model.rounds} - self.model.versions.keys())
        outcomes = data.draw(st.dictionaries(st.sampled_from(pending), VALUES)) if pending else {}
        self.send({key: self.model.rounds.get(key, given) for key, given in rounds.items()}, outcomes)

    @rule(slot=SLOTS, ahead=st.integers(1, 2), given=FORECASTS)
    def a_round_out_of_turn(self, slot, ahead, given):
        key = (*slot, slot[1] - ahead)
        self.send({key: self.model.rounds.get(key, given)}, {})

    @rule(outcomes=st.dictionaries(SLOTS, VALUES, min_size=1, max_size=3))
    def outcomes_alone(self, outcomes):
        self.send({}, outcomes)

    @precondition(lambda self: self.model.versions)
    @rule(data=st.data(), y=VALUES)
    def a_correction(self, data, y):
        self.send({}, {data.draw(st.sampled_from(sorted(self.model.versions))): y})

    @rule(data=st.data())
    def an_old_file(self, data):
        before = facts(self.state)
        rounds, outcomes = data.draw(st.sampled_from(self.files))
        self.send(
            {key: self.model.rounds[key] for key in rounds}, outcomes
        )  # A round may have been reissued.
        assert facts(self.state)["rounds"] == before["rounds"]

    @precondition(lambda self: self.undone)
    @rule()
    def an_undo(self):
        self.model, self.files, before = self.undone.pop()
        repair.undo(str(self.state))
        assert facts(self.state) == before

    @rule(data=st.data(), given=FORECASTS)
    def a_reissue(self, data, given):
        model = self.model
        pending = [
            key for key in model.rounds if key[:2] not in model.versions and model.rounds[key] != given
        ]
        if pending:
            self.send({data.draw(st.sampled_from(pending)): given}, {}, reissue=True)

    @rule(data=st.data())
    def a_rewrite(self, data):
        key, before = data.draw(st.sampled_from(sorted(self.model.rounds))), self.state.read_bytes()
        with pytest.raises(hc.HedgecastError, match=f"series '{key[0]}', time {key[1]}, origin {key[2]}"):
            hc.combine(self.frame({key: (7.0, 7.0)}, {key[:2]: 9.0}), state=self.state)
        assert self.state.read_bytes() == before

    @rule(table=st.sampled_from(["checkpoint", "stages", "notes", "extents"]))
    def a_restart_without_its_checkpoint(self, table):
        sql(self.state, f"DELETE FROM {table}")

    @rule()
    def a_look_at_the_record(self):
        rows = track_record(self.state).forecasts.select("series", "time", "origin", "hedgecast").rows()
        assert {row[:3]: row[3] for row in rows} == pytest.approx(self.model.issued)


TestDeliveries = Deliveries.TestCase
