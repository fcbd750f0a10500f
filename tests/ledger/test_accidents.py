"""Wrong files do no harm or draw a warning, and can be put right."""

import json
import shlex
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from feeding import facts, history
from polars.testing import assert_frame_equal

import hedgecast as hc
from hedgecast.cli import main
from hedgecast.errors import WarningsError
from hedgecast.jobs.record import track_record
from hedgecast.ledger import repair
from hedgecast.ledger.export import export

START = date(2025, 1, 1)


def loads(days, seed=0):
    """Two series near 100, and three experts."""
    rng = np.random.default_rng(seed)
    keys = [(name, START + timedelta(day)) for day in range(days) for name in ("S0", "S1")]
    frame = pl.DataFrame(keys, ["series", "time"], orient="row").with_columns(y=rng.normal(100, 5, len(keys)))
    errors = {"gam": (0, 2), "gbm": (1, 3), "vendor": (-1, 2.5)}
    return frame.with_columns(
        **{name: frame["y"] + rng.normal(*how, len(keys)) for name, how in errors.items()}
    )


class Job:
    """Each morning's table has yesterday's rows with their outcomes, and today's without."""

    def __init__(self, path, frame, days=30, **options):
        self.state, self.frame = path, frame
        self.send(self.morning(days - 1, days), **{"rule": "mlpoly", **options})

    def morning(self, day, days=2):
        rows = self.frame[2 * (day + 1 - days) : 2 * day + 2]
        return rows.with_columns(y=pl.when(pl.col("time") < START + timedelta(day)).then("y"))

    def send(self, table, **options):
        """The codes of the warnings."""
        self.result = hc.combine(table, state=self.state, **options)
        return [one["code"] for one in self.result.summary["messages"] if one["level"] == "warning"]

    @property
    def today(self):
        return self.result.forecasts["hedgecast"][-2:].to_list()


def command(*arguments, code=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def today_times(factor, column):
    return pl.when(pl.col("y").is_null()).then(pl.col(column) * factor).otherwise(column).alias(column)


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "s.db", loads(70))


@pytest.fixture
def clean(job):
    """The forecasts of a day when nothing goes wrong."""
    whole = hc.combine(job.frame, rule="mlpoly").forecasts["hedgecast"]
    return lambda day: pytest.approx(whole[2 * day : 2 * day + 2].to_list(), rel=1e-9)


@pytest.mark.parametrize("factor", [1000, 1 / 1000, 10, -10])
def test_outcomes_in_other_units_are_not_learned(job, clean, factor):
    wrong = job.morning(30).with_columns(pl.col("y") * factor)
    for _ in range(2):
        assert job.send(wrong) == ["outcomes-doubted"]
        assert job.result.summary["scored"] == 58 and 80 < min(job.today) < max(job.today) < 120
    assert export(str(job.state)).filter(fact="doubted outcome").height == 2
    assert job.send(job.morning(30), reissue=True) == [] and job.today == clean(30)
    assert job.send(job.morning(31)) == [] and job.today == clean(31)


def test_a_wild_correction_leaves_the_outcome_as_it_was(job, clean):
    assert job.send(job.morning(29, 8).with_columns(pl.col("y") * 1000)) == ["outcomes-doubted"]
    assert job.send(job.morning(30, 8)) == [] and job.today == clean(30)


def test_a_new_level_is_borne_out_by_the_third_run(job):
    leap = pl.when(pl.col("time") >= START + timedelta(29)).then(50).otherwise(1)
    job.frame = job.frame.with_columns(pl.col("y") * leap)
    for day, scored in ((30, 58), (31, 58), (32, 64), (33, 66)):
        assert ("outcomes-doubted" in job.send(job.morning(day))) == (day < 32)
        assert job.result.summary["scored"] == scored
    assert job.result.summary["loss"] == pytest.approx(track_record(job.state).summary["loss"])


def test_a_closed_shop_and_a_foreseen_promotion_are_outcomes(job):
    promotion, closed = (pl.col("time") == START + timedelta(day) for day in (30, 32))
    job.frame = job.frame.with_columns(pl.col("y", "gam", "gbm") * pl.when(promotion).then(9).otherwise(1))
    job.frame = job.frame.with_columns(y=pl.when(closed).then(0).otherwise("y"))
    found = [code for day in range(30, 34) for code in job.send(job.morning(day))]
    assert job.result.summary["scored"] == 66 and {*found} <= {"forecasts-far-outside"}


def test_a_vendor_in_other_units_sleeps_until_its_fix_is_reissued(job, clean):
    wrong = job.morning(30).with_columns(today_times(1000, "vendor"))
    assert job.send(wrong) == ["forecasts-set-aside"] and 80 < min(job.today) < max(job.today) < 120
    first, before = job.today, job.state.read_bytes()
    job.send(wrong)
    assert job.state.read_bytes() == before
    with pytest.raises(hc.HedgecastError, match="pass --reissue"):
        job.send(job.morning(30))
    fix = job.morning(30, 1).select("series", "time", "vendor")
    assert job.send(fix, reissue=True) == [] and job.today == clean(30)
    before = job.state.read_bytes()
    job.send(fix, reissue=True)
    assert job.state.read_bytes() == before
    assert export(str(job.state)).filter(fact="replaced issued")["value"].to_list() == first
    assert job.send(job.morning(31)) == [] and job.today == clean(31)
    with pytest.raises(hc.HedgecastError, match="outcome has come"):
        job.send(wrong, reissue=True)


@pytest.mark.parametrize("factor", [1000, 0])
@pytest.mark.parametrize("options", [{}, {"ignore": "vendor"}], ids=["an expert too", "no expert"])
def test_a_reference_that_is_set_aside_does_not_bind_the_promise(tmp_path, options, factor):
    job = Job(tmp_path / "s.db", loads(32), reference="vendor", never_worse_than="5%", level=80, **options)
    found = job.send(job.morning(30).with_columns(today_times(factor, "vendor")))
    assert {*found} == {"forecasts-set-aside", "outside-the-promise"}
    assert np.ptp(job.result.forecasts.select("^hedgecast.*$")[-2:].to_numpy() - 100) < 40
    assert export(str(job.state)).filter(fact="forecast set aside")["expert"].to_list() == ["vendor"] * 2
    assert job.send(job.morning(30), reissue=True) == []


def test_a_reference_that_is_no_expert_can_be_renamed(tmp_path):
    options = {"reference": "vendor", "ignore": "vendor", "never_worse_than": "5%"}
    job = Job(tmp_path / "s.db", loads(31), **options)
    assert (
        "cannot be merged" in command("state", "rename", job.state, "expert", "vendor", "gam", code=1).stderr
    )
    repair.rename(str(job.state), "expert", "vendor", "prod")
    assert job.send(job.morning(30).rename({"vendor": "prod"})) == []
    whole = hc.combine(job.frame, rule="mlpoly", **options).forecasts["hedgecast"]
    assert job.today == pytest.approx(whole[-2:].to_list())


def test_a_vendor_that_sends_zeros_sleeps_unless_most_do(job):
    assert job.send(job.morning(30).with_columns(today_times(0, "gam"))) == ["forecasts-set-aside"]
    assert 80 < min(job.today) < max(job.today) < 120
    assert job.send(job.morning(31, 1).with_columns(gam=0.0, gbm=0.0)) == []


def test_a_backtest_in_other_units_is_set_aside(job, clean):
    job.frame = job.frame.with_columns(new=pl.col("gam") * 1000)
    assert job.send(job.morning(30, 5)) == ["doubtful-expert", "forecasts-set-aside", "expert-joined"]
    assert job.result.summary["loss"]["mean"] < 10
    assert job.send(job.morning(31)) == ["forecasts-set-aside"] and job.today == clean(31)


def test_an_expert_whose_cells_cannot_be_used_has_not_vanished(job):
    assert job.send(job.morning(30, 1).with_columns(gam=pl.lit("see mail"))) == ["unreadable-forecast"]
    assert job.send(job.morning(31, 1).with_columns(gbm=-999.0)) == ["placeholders"]


def test_provisional_outcomes_blame_nobody(tmp_path):
    """Each outcome is first reported 30% too low, and is revised four days later. The sharpest expert suffers most."""
    frame = history(30, series="abcdefghijklmnopqrst")
    for day in range(30):
        rows = frame.filter(pl.col("time") <= START + timedelta(day))
        provisional = pl.col("time") > START + timedelta(day - 4)
        rows = rows.with_columns(pl.col("y") * pl.when(provisional).then(0.7).otherwise(1))
        assert hc.combine(rows, state=tmp_path / "s.db", rule="mean").summary["warnings"] == [], day


def test_an_unreadable_cell_costs_only_that_forecast(job, tmp_path):
    rows = job.morning(30)
    text = rows.with_columns(rows["vendor"].cast(str).scatter(3, "see mail"))
    twin = Job(tmp_path / "twin.db", job.frame)
    twin.send(rows.with_columns(rows["vendor"].clone().scatter(3, None)))
    assert job.send(text) == ["unreadable-forecast"] and job.today == pytest.approx(twin.today)
    assert "row 4" in job.result.summary["warnings"][0]
    with pytest.raises(hc.HedgecastError, match="is not a number"):
        job.send(job.morning(31).with_columns(pl.col("y").cast(str).fill_null("see mail")))


@pytest.mark.parametrize("name", ["sales", "Umsatz", "revenue"])
@pytest.mark.parametrize("rows", ["the morning's", "a week's", "outcomes alone"])
def test_a_renamed_outcome_does_not_join(job, clean, name, rows):
    table = job.morning(30, 8 if rows == "a week's" else 2).rename({"y": name})
    table = table.select("series", "time", name).drop_nulls() if rows == "outcomes alone" else table
    assert job.send(table) == ["outcome-in-disguise"] and job.result.summary["experts"] == 3
    job.send(job.morning(30).rename({"y": name}), outcome=name, reissue=True)
    assert job.today == clean(30)
    assert job.send(job.morning(31).rename({"y": name})) == [] and job.today == clean(31)


@pytest.mark.parametrize("layout", ["long", "chosen experts"])
def test_a_renamed_outcome_is_named_where_it_could_not_join(tmp_path, layout):
    job = Job(tmp_path / "s.db", loads(31), **({} if layout == "long" else {"experts": "gam,gbm"}))
    table = job.morning(30).rename({"y": "Umsatz"})
    if layout == "long":
        table = table.unpivot(index=["series", "time", "Umsatz"], variable_name="expert")
    assert job.send(table) == ["outcome-in-disguise"]
    assert job.send(table, outcome="Umsatz") == [] and job.result.summary["scored"] == 60


def test_a_renamed_outcome_on_the_rows_of_its_own_forecasts(job):
    job.send(job.frame[58:62])
    assert job.send(job.frame[62:64].rename({"y": "Umsatz"})) == ["outcome-in-disguise"]
    assert job.send(job.frame[62:68].with_columns(total="y")) == ["copy-of-outcome"]


@pytest.mark.parametrize("kind", ["expert", "series"])
def test_a_rename_keeps_the_record_before_or_after_the_new_name_comes(job, clean, kind):
    right = job.frame
    job.frame = (
        right.rename({"gbm": "xgb"})
        if kind == "expert"
        else right.with_columns(pl.col("series").replace("S0", "s0"))
    )
    table = job.morning(30, 1)
    outcomes = job.morning(30).select("series", "time", "y").drop_nulls()
    assert {*job.send(table, outcome_file=outcomes)} == {
        f"{kind}-vanished",
        f"{kind}-joined",
        "likely-rename",
    }
    cure = shlex.split(job.result.summary["warnings"][-1].partition("run: ")[2])[1:]
    assert "records are one" in command(*cure).output
    assert job.send(table, reissue=True) == [] and job.today == clean(30)
    assert (job.result.summary["experts"], job.result.summary["series"]) == (3, 2)

    for _ in range(3):
        command("state", "undo", job.state)
    assert "with its record" in command(*cure).output
    assert job.send(job.morning(30)) == [] and job.today == clean(30)


def test_names_that_cannot_be_one(job):
    before = job.state.read_bytes()
    for arguments, match in (
        (("expert", "gam", "gbm"), "forecast the same round differently"),
        (("series", "S0", "S1"), "cannot be merged"),
        (("expert", "gan", "x"), "Did you mean 'gam'"),
        (("expert", "gam", " "), "needs a new name"),
    ):
        assert match in command("state", "rename", job.state, *arguments, code=1).stderr
    assert "first run" in command("state", "undo", job.state, code=1).stderr
    assert job.state.read_bytes() == before


def test_a_renamed_expert_keeps_its_prior(tmp_path):
    frame = loads(32)
    job = Job(tmp_path / "s.db", frame, prior="gbm=5", experts="gam,gbm")
    repair.rename(str(job.state), "expert", "gbm", "xgb")
    job.send(job.morning(30).rename({"gbm": "xgb"}))
    whole = hc.combine(frame, rule="mlpoly", prior="gbm=5", experts="gam,gbm")
    assert job.today == pytest.approx(whole.forecasts["hedgecast"][60:62].to_list())


@pytest.mark.parametrize("options", [{}, {"ahead": "1d"}, {"pool": "all"}], ids=str)
@pytest.mark.parametrize("outcome", [None, 100.0])
def test_a_time_far_ahead_costs_nothing_later(tmp_path, options, outcome):
    frame = loads(34)
    job, twin = (Job(tmp_path / name, frame, **options) for name in ("s.db", "twin.db"))
    typo = job.morning(30, 1)[:1].with_columns(time=date(2205, 1, 31), y=pl.lit(outcome, float))
    assert "time-far-ahead" in job.send(typo) and job.result.forecasts["hedgecast"].is_finite().all()
    for day in range(30, 34):
        assert job.send(job.morning(day)) == twin.send(job.morning(day)) == []
        assert job.today == pytest.approx(twin.today) and not job.result.summary["state"]["relearned"]


def test_a_mistyped_time_in_the_first_table(tmp_path):
    frame, state = loads(22), tmp_path / "s.db"
    typo = frame[:1].with_columns(time=date(2205, 1, 1))
    assert "far ahead" in str(hc.combine([frame[:40], typo], state=state, rule="mlpoly").summary["warnings"])
    later = hc.combine(frame[40:], state=state)
    assert_frame_equal(later.forecasts, hc.combine(frame, rule="mlpoly").forecasts[40:])
    assert not later.summary["state"]["relearned"]


def test_a_job_goes_on_after_a_long_pause(tmp_path):
    later = pl.when(pl.col("time") >= START + timedelta(30)).then(400).otherwise(0)
    frame = loads(34).with_columns(pl.col("time") + pl.duration(days=later))
    state, whole = tmp_path / "s.db", hc.combine(frame, rule="mlpoly")
    hc.combine(frame[:60], state=state, rule="mlpoly")
    days = [hc.combine(rows, state=state) for rows in frame[60:].iter_slices(2)]
    assert_frame_equal(pl.concat(day.forecasts for day in days), whole.forecasts[60:])
    assert ["far ahead" in str(day.summary["warnings"]) for day in days] == [True, False, False, False]
    assert not any(day.summary["state"]["relearned"] for day in days)
    assert days[-1].summary["regret"] == pytest.approx(whole.summary["regret"])


def test_outcomes_that_stop_coming_are_named_and_weekly_ones_are_not(job):
    found = [job.send(job.morning(day, 1)) for day in range(30, 36)]
    assert (
        found[0] == []
        and found[-1] == ["outcomes-stopped"]
        and "2025-01-29" in job.result.summary["warnings"][0]
    )
    found = [job.send(job.morning(day, 8 if day % 7 == 1 else 1)) for day in range(36, 52)]
    assert not any(found)


def test_a_new_model_starts_with_the_trust_of_its_backtest(job):
    issued = track_record(job.state).forecasts["hedgecast"]
    job.frame = job.frame.with_columns(new=pl.col("y") + np.random.default_rng(1).normal(0, 0.2, 140))
    backtest = job.morning(29, 30).select("series", "time", "new")
    assert job.send(backtest) == ["expert-joined"] and job.result.summary["state"]["backtested_rounds"] == 60
    before = job.state.read_bytes()
    assert job.send(backtest) == [] and job.state.read_bytes() == before
    assert track_record(job.state).forecasts["hedgecast"].equals(issued)
    assert job.send(job.morning(30)) == [] and job.result.summary["best_expert"] == "new"
    assert job.result.weights.filter("next", expert="new")["weight"].min() > 0.5
    with pytest.raises(hc.HedgecastError, match="already issued"):
        job.send(backtest.with_columns(pl.col("new") + 1))


def test_a_backtest_does_not_rewrite_the_plain_mean_of_earlier_days(tmp_path):
    def rivals(summary):
        return [summary["loss"]["mean"], summary["loss"]["median"], summary["recent"]["loss"]["mean"]]

    job = Job(tmp_path / "s.db", loads(30), level=80)
    before, noise = job.result.summary, np.random.default_rng(1).normal(0, 0.2, 58)
    job.send(job.frame[:58].select("series", "time", new=pl.col("y") + noise))
    for summary in (job.result.summary, track_record(job.state).summary):
        assert rivals(summary) == pytest.approx(rivals(before)) and summary["best_expert"] == "new"


def test_a_dry_run_shows_what_would_happen(job, clean, tmp_path):
    before, files = job.state.read_bytes(), {*tmp_path.iterdir()}
    job.send(job.morning(30), dry_run=True)
    assert job.today == clean(30) and job.result.summary["state"]["new_rounds"] == 2
    assert job.result.record.forecasts.height == 62 and job.result.weights.height == 18
    hc.combine(job.frame, state=tmp_path / "new.db", rule="mlpoly", dry_run=True)
    assert job.state.read_bytes() == before and {*tmp_path.iterdir()} == files
    with pytest.raises(hc.HedgecastError, match=r"--dry-run.*no --state"):
        hc.combine(job.frame, dry_run=True)


def test_a_warning_has_an_exit_status_after_the_forecast_is_written(job, tmp_path):
    today, out = tmp_path / "today.csv", tmp_path / "out.csv"
    for day, code, dropped in ((30, 0, []), (31, 3, ["vendor"])):
        job.morning(day).drop(dropped).write_csv(today)
        command("combine", today, "--state", job.state, "-o", out, "--fail-on-warning", code=code)
        assert pl.read_csv(out)["time"][-1] == str(START + timedelta(day))
    with pytest.raises(WarningsError, match="far outside") as raised:
        job.send(job.morning(32, 1).with_columns(today_times(1000, "gam")), fail_on_warning=True)
    assert raised.value.result.summary["rounds"] == track_record(job.state).summary["rounds"] == 66


def test_a_year_of_mornings_with_every_accident_ends_as_the_clean_year(tmp_path):
    frame = loads(365, seed=3)
    job = Job(tmp_path / "s.db", frame, days=20, rule="auto")
    whole = hc.combine(frame).forecasts["hedgecast"]

    def undo(table):
        repair.undo(str(job.state))
        return job.send(table)

    def reissue(table):
        return job.send(table, reissue=True)

    def renamed(kind, old, new, change):
        def cure(table):
            repair.undo(str(job.state))
            repair.rename(str(job.state), kind, old, new)
            job.frame = change(job.frame)
            return job.send(change(table))

        return lambda table: change(table.filter(pl.col("y").is_null())), "likely-rename", cure

    accidents = {
        40: (lambda table: table.with_columns(pl.col("y") * 1000), "outcomes-doubted", reissue),
        70: (lambda table: table.with_columns(today_times(1000, "vendor")), "forecasts-set-aside", reissue),
        100: (lambda table: table.drop("vendor"), "expert-vanished", reissue),
        130: (lambda table: table.rename({"y": "sales"}), "outcome-in-disguise", undo),
        160: renamed("expert", "gbm", "xgb", lambda table: table.rename({"gbm": "xgb"})),
        190: renamed(
            "series", "S0", "s0", lambda table: table.with_columns(pl.col("series").replace("S0", "s0"))
        ),
        220: (
            lambda table: table[2:].with_columns(pl.col("time").dt.offset_by("180y")),
            "time-far-ahead",
            undo,
        ),
        250: (
            lambda table: table.with_columns(table["gam"].cast(str).scatter(2, "?!")),
            "unreadable-forecast",
            reissue,
        ),
    }
    for day in range(20, 365):
        table = job.morning(day)
        if day in accidents:
            mistake, code, cure = accidents[day]
            assert code in job.send(mistake(table)), day
            assert cure(table) == [], day
        else:
            assert job.send(table) == [], day
        assert job.today == pytest.approx(whole[2 * day : 2 * day + 2].to_list(), rel=1e-9), day
    assert track_record(job.state).forecasts["hedgecast"].to_list() == pytest.approx(
        whole.to_list(), rel=1e-9
    )


def test_a_tripled_error_is_named_within_two_weeks(job):
    tripled = pl.col("y") + (pl.col("vendor") - pl.col("y")) * 3
    job.frame = job.frame.with_columns(
        vendor=pl.when(pl.int_range(pl.len()) >= 100).then(tripled).otherwise("vendor")
    )
    assert job.send(job.morning(50, 22)) == []
    assert job.send(job.morning(64, 15)) == ["error-grew"] and "'vendor'" in job.result.summary["warnings"][0]
    shown = json.loads(command("state", "show", job.state, "--json").stdout)
    assert "last 28 days   all time" in str(job.result)
    errors = job.frame[72:128].select((pl.col("vendor") - pl.col("y")).pow(2).mean()).item()
    assert shown["recent"]["by_expert"]["vendor"] == pytest.approx(errors)
    assert job.result.summary["recent"]["loss"] == pytest.approx(shown["recent"]["loss"])
    assert shown["warnings"] == job.result.summary["warnings"]


def test_a_month_that_is_hard_for_all_blames_nobody(job):
    shock = np.r_[np.zeros(100), np.random.default_rng(1).normal(0, 10, 40)]
    job.frame = job.frame.with_columns(pl.col("y") + shock)
    assert job.send(job.morning(69, 41)) == []


def test_falling_behind_the_mean(tmp_path):
    """A rule that has settled on one expert is slow to see that the two now err in opposite directions."""
    late = np.arange(120) >= 80
    y = np.random.default_rng(0).normal(100, 5, 120)
    frame = pl.DataFrame({"time": range(120), "y": y, "A": y + 0.5 + 3 * late, "B": y - 9 + 5 * late})
    assert not hc.combine(frame[:80], state=tmp_path / "s.db", rule="follow-the-leader").summary["warnings"]
    warnings = hc.combine(frame[80:], state=tmp_path / "s.db").summary["warnings"]
    assert any("fallen behind the plain mean" in text for text in warnings)


def test_undo_restores_every_table(job):
    steps = [
        lambda: job.send(job.morning(30).with_columns(new=101.0)),
        lambda: job.send(job.morning(30, 1).with_columns(pl.col("gam") + 1), reissue=True),
        lambda: job.send(job.morning(31, 1).with_columns(series=pl.Series(["S0", "S2"]))),
        lambda: repair.rename(str(job.state), "series", "S2", "S1"),
        lambda: job.send(job.morning(31, 5).select("series", "time", pl.col("y") + 1).drop_nulls()),
    ]
    before = []
    for step in steps:
        before.append(facts(job.state))
        step()
    for earlier in reversed(before):
        repair.undo(str(job.state))
        assert facts(job.state) == earlier
