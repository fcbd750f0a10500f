"""Small hubs to test on, and a validator of submissions that shares no code with hedgecast."""

import csv
import json
import re
from collections import defaultdict
from datetime import date, timedelta
from itertools import product

import polars as pl
import pytest
from combining import HALVING_RULE

import hedgecast as hc

LEVELS = [0.1, 0.5, 0.9]
TRENDS = ["down", "flat", "up"]


def week(number, days=0):
    return str(date(2025, 1, 4) + timedelta(7 * number + days))


def optional(*values):
    return {"required": None, "optional": list(values) or None}


def output(ids=None, required=False, **value):
    return {
        "output_type_id": {"required": ids},
        "is_required": required,
        "value": {"type": "double", **value},
    }


def model_task(target, output_type, **task_ids):
    ids = {
        "reference_date": optional(*map(week, range(40))),
        "target": optional(target),
        "horizon": optional(-1, 0, 1, 2),
        "location": optional("06", "10", "US"),
        "target_end_date": optional(*map(week, range(-1, 44))),
    }
    return {
        "task_ids": {name: values for name, values in (ids | task_ids).items() if values},
        "output_type": output_type,
        "target_metadata": [{"target_keys": {"target": target}, "time_unit": "week"}],
    }


def samples(least=1, most=100, compound=None, required=False, index="character", **value):
    counts = {"min_samples_per_task": least, "max_samples_per_task": most}
    params = {"type": index, "max_length": 6, **counts} | (
        {"compound_taskid_set": compound} if compound else {}
    )
    return {"output_type_id_params": params, "is_required": required, "value": {"type": "double", **value}}


def usual_tasks():
    cases = {"quantile": output(LEVELS, minimum=0), "mean": output(), "median": output()}
    return [
        model_task("cases", cases | {"cdf": output([10, 20], minimum=0, maximum=1), "sample": samples()}),
        model_task("trend", {"pmf": output(TRENDS, minimum=0, maximum=1)}),
        model_task("peak", {"quantile": output(LEVELS)}, horizon=optional(), target_end_date=optional()),
    ]


class Hub:
    def __init__(self, root, tasks=None, due=-1, rounds=None, **top):
        self.root = root
        rounds = rounds or [
            {
                "round_id_from_variable": True,
                "round_id": "reference_date",
                "model_tasks": tasks or usual_tasks(),
                "submissions_due": {"relative_to": "reference_date", "start": -6, "end": due},
            }
        ]
        self.write("hub-config/tasks.json", json.dumps({"rounds": rounds, **top}))

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content, "utf-8")
        elif path.suffix == ".csv":
            pl.DataFrame(content, infer_schema_length=None).write_csv(path, null_value="NA")
        else:
            pl.DataFrame(content, infer_schema_length=None).write_parquet(path)
        return path

    def submit(self, model, number, rows, extension="csv"):
        return self.write(f"model-output/{model}/{week(number)}-{model}.{extension}", rows)

    def duel(self, rounds, **task):
        """In each round, the model a-low says 0 and b-high says 1."""
        for number, (model, value) in product(rounds, [("a-low", 0), ("b-high", 1)]):
            self.submit(model, number, said(number, value, **task))
        return self

    def observe(self, *versions, name="time-series.csv"):
        """Each version is a week, its as_of and the value."""
        rows = [
            {"target": "cases", "location": "06", "target_end_date": week(number), "observation": y}
            | ({"as_of": as_of} if as_of else {})
            for number, as_of, y in versions
        ]
        self.write(f"target-data/{name}", rows)
        return self


def said(number, values, kind="median", target="cases", horizon=0, location="06"):
    """The rows of one forecast: a point, or values by output type id."""
    task = {"reference_date": week(number), "target": target, "horizon": horizon, "location": location}
    task["target_end_date"] = None if horizon is None else week(number + horizon)
    return [
        task | {"output_type": kind, "output_type_id": None if id is None else str(id), "value": float(value)}
        for id, value in (values if isinstance(values, dict) else {None: values}).items()
    ]


def values(hub, **options):
    return hc.combine(hub.root, **{"rule": HALVING_RULE, **options}).forecasts["value"].to_list()


def codes(hub, level, **options):
    messages = hc.combine(hub.root, **{"rule": "mean", **options}).summary["messages"]
    return [message["code"] for message in messages if message["level"] == level]


def refused(match, hub, **options):
    with pytest.raises(hc.HedgecastError, match=match):
        values(hub, **options)


def faults(root, folder):
    """What is wrong with a model's folder, as a submission to the hub at `root`."""
    config = json.loads((root / "hub-config" / "tasks.json").read_text())
    found = [] if re.fullmatch(r"\w+-\w+", folder.name) and any(folder.iterdir()) else ["folder"]
    for path in folder.iterdir():
        name = re.fullmatch(rf"(.+)-{folder.name}\.(csv|parquet)", path.name)
        found += _file_faults(config, path, name[1]) if name else ["file name"]
    return sorted(set(found))


def _allowed(values):
    return [*(values.get("required") or []), *(values.get("optional") or [])]


def _is(cell, value):
    return cell is not None and (cell == value if isinstance(value, str) else _number(cell) == value)


def _number(cell):
    return float(cell) if re.fullmatch(r"-?[\d.]+(e[-+]?\d+)?", cell) else None


def _fits(cell, values):
    return any(_is(cell, value) for value in _allowed(values)) if _allowed(values) else cell is None


def _dtype(values):
    if values and all(isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value) for value in values):
        return pl.Date
    if not values or any(isinstance(value, str) for value in values):
        return pl.String
    return pl.Int32 if all(isinstance(value, int) for value in values) else pl.Float64


def _file_faults(config, path, round_id):
    def has(round):
        if not round["round_id_from_variable"]:
            return round["round_id"] == round_id
        return any(round_id in _allowed(task["task_ids"][round["round_id"]]) for task in round["model_tasks"])

    (round,) = filter(has, config["rounds"])
    tasks, ids = round["model_tasks"], list(round["model_tasks"][0]["task_ids"])
    if path.suffix == ".csv":
        cells = list(csv.DictReader(path.read_text().splitlines()))
        rows = [{name: None if cell == "NA" else cell for name, cell in row.items()} for row in cells]
    else:
        frame = pl.read_parquet(path)
        rows = frame.cast(pl.String).to_dicts()
        types = {
            name: _dtype([v for task in tasks for v in _allowed(task["task_ids"][name])]) for name in ids
        }
        kinds = [kind for task in tasks for kind in task["output_type"].values()]
        declared = {"character": pl.String, "double": pl.Float64}.get(config.get("output_type_id_datatype"))
        indices = [k["output_type_id_params"]["type"] for k in kinds if "output_type_id_params" in k]
        types["output_type_id"] = declared or _dtype(
            [v for k in kinds for v in _allowed(k.get("output_type_id", {}))]
            + [{"character": "a", "integer": 1}[index] for index in indices]
        )
        if any(frame.schema.get(name) != dtype for name, dtype in types.items()):
            yield "types"
    if set(rows[0]) != {*ids, "output_type", "output_type_id", "value"}:
        yield "columns"
        return
    if round["round_id_from_variable"] and {row[round["round_id"]] for row in rows} != {round_id}:
        yield "round"

    forecasts, sampled = defaultdict(list), defaultdict(list)
    for row in rows:
        forecasts[row["output_type"], *(row[name] for name in ids)].append(row)
    for (kind, *cells), some in forecasts.items():
        task = dict(zip(ids, cells, strict=True))
        fitting = [
            one
            for one in tasks
            if kind in one["output_type"] and all(_fits(task[name], one["task_ids"][name]) for name in ids)
        ]
        if not fitting:
            yield "task"
            continue
        for name in set(ids) - {"target_end_date"}:
            others = [other for other in ids if other not in (name, "target_end_date")]
            beside = [
                row[name]
                for row in rows
                if row["output_type"] == kind and all(row[o] == task[o] for o in others)
            ]
            if not all(
                any(_is(c, v) for c in beside) for v in fitting[0]["task_ids"][name]["required"] or []
            ):
                yield "required task"
        yield from _forecast_faults(kind, fitting[0]["output_type"][kind], some)
        if any(
            one["is_required"] and (other, *cells) not in forecasts
            for other, one in fitting[0]["output_type"].items()
        ):
            yield "required type"
        if kind == "sample":
            sampled[tasks.index(fitting[0])] += some
    indices = [index for some in sampled.values() for index in {row["output_type_id"] for row in some}]
    if len(set(indices)) < len(indices):
        yield "index in two model tasks"
    for number, some in sampled.items():
        yield from _sample_faults(tasks[number]["output_type"]["sample"]["output_type_id_params"], ids, some)


def _sample_faults(params, ids, rows):
    """The checks of hubValidations on the samples of one model task."""
    compound = params.get("compound_taskid_set", ids)
    others = [name for name in ids if name not in (*compound, "target_end_date")]
    owners, steps, indices = defaultdict(set), defaultdict(set), defaultdict(set)
    for row in rows:
        index, owner = row["output_type_id"], tuple(row[name] for name in compound)
        owners[index].add(owner)
        steps[index].add(tuple(row[name] for name in others))
        indices[owner].add(index)
    if any(len(some) > 1 for some in owners.values()):
        yield "index in two compound tasks"
    if len(set(map(frozenset, steps.values()))) > 1:
        yield "trajectories differ"
    counts = {len(some) for some in indices.values()}
    if len(counts) > 1 or not params["min_samples_per_task"] <= min(counts) <= params["max_samples_per_task"]:
        yield "sample count"
    if any(
        _number(i) is None if params["type"] == "integer" else len(i) > params["max_length"] for i in owners
    ):
        yield "index"


def _forecast_faults(kind, declared, rows):
    given, values = [row["output_type_id"] for row in rows], [float(row["value"]) for row in rows]
    ids, limits = declared.get("output_type_id", {"required": None}), declared["value"]
    if len(set(given)) < len(given):
        yield "duplicate"
    if kind != "sample" and not all(_fits(cell, ids) for cell in given):
        yield "id"
    if not all(any(_is(cell, value) for cell in given) for value in ids["required"] or []):
        yield "required id"
    if not all(limits.get("minimum", -1e300) <= value <= limits.get("maximum", 1e300) for value in values):
        yield "limits"
    if limits["type"] == "integer" and any(value % 1 for value in values):
        yield "integer"
    if kind in ("quantile", "cdf"):
        places = [[_is(cell, value) for value in _allowed(ids)] for cell in given]
        if [value for _, value in sorted(zip(places, values, strict=True), reverse=True)] != sorted(values):
            yield "crossing"
    if kind == "pmf" and abs(sum(values) - 1) > 1e-9:
        yield "sum"
