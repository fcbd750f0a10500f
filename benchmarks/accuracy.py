"""How `auto` compares with what users would pick instead.

    python benchmarks/accuracy.py [FOLDER]

FOLDER holds `<set>.parquet` for each entry of `baselines.json`, which is a list of {set, loss} with each rival's
mean loss. `rivals.py` computes those of the first five. A quantile set with a `<set>_reference.parquet` is also
compared with the ensemble in it, on the outcomes as they were released. Synthetic streams are always run.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl

import hedgecast as hc

ENSEMBLE = "FluSight-ensemble"
RELEASES = "flusight_versions.parquet"
RIVALS = ("mean", "median", "best_so_far", "inverse_loss", "greedy", "mlpoly", "opera_mlpol")
FLOOR = 0.75  # No ratio counts as less, so that no one set carries the score.
SEEDS = 20


def suite(folder: Path, rule: str) -> None:
    entries, rows = json.loads((folder / "baselines.json").read_text()), []
    print(f"| set | loss | {' | '.join(RIVALS)} | hedgecast |\n|---|---|{'--:|' * (len(RIVALS) + 1)}")
    for entry in entries:
        # In these files `time` is the moment at which an outcome is known, and no period's label.
        loss = hc.combine(folder / f"{entry['set']}.parquet", rule=rule, loss=entry["loss"], lag=0).summary[
            "loss"
        ]
        if not np.isclose(loss["mean"], entry["mean"], rtol=1e-6):
            raise SystemExit(
                f"{entry['set']}: the mean's loss is {loss['mean']}, not {entry['mean']} as listed."
            )
        theirs = np.array([entry.get(name, np.nan) for name in RIVALS])
        rows.append(np.append(theirs, loss["combined"]) / np.nanmin(theirs))
        print(f"| {entry['set']} | {entry['loss']} | {cells(rows[-1])} |")
    for name, values in {
        "score": np.exp(np.log(np.maximum(rows, FLOOR)).mean(0)),
        "median": np.median(rows, 0),
        "worst": np.max(rows, 0),
    }.items():
        print(f"| **{name}** | | {cells(values)} |")

    print("\n| set | forecast | rounds | interval score | ratio | 50% coverage | 90% coverage |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in (entry["set"] for entry in entries if entry["loss"] == "pinball"):
        if (reference := folder / f"{name}_reference.parquet").exists():
            table = pl.read_parquet(folder / f"{name}.parquet")
            ours = hc.combine(table.drop("y"), outcome_file=folder / RELEASES, rule=rule, lag=0).forecasts
            final = table.select("series", "time", "y").unique()
            ours = ours.drop("y", strict=False).join(final, on=["series", "time"])
            against_ensemble(name, ours, pl.read_parquet(reference))


def cells(values: np.ndarray) -> str:
    return " | ".join("" if np.isnan(value) else f"{value:.3f}" for value in values)


def against_ensemble(name: str, forecasts: pl.DataFrame, reference: pl.DataFrame) -> None:
    keys = ["series", "time", "origin", "quantile"]
    ensemble = reference.filter(expert=ENSEMBLE).select(*keys, pl.col("value").alias(ENSEMBLE))
    both = forecasts.join(ensemble, on=keys).sort(keys)
    levels = both["quantile"].unique().sort().round(6).to_list()
    y = both["y"].to_numpy().reshape(-1, len(levels))
    quantiles = {column: both[column].to_numpy().reshape(y.shape) for column in (ENSEMBLE, "hedgecast")}
    scores = {
        column: 2 * hc.losses.Pinball()(y, q, np.array(levels)).mean() for column, q in quantiles.items()
    }
    for column, q in quantiles.items():
        inside = [
            ((q[:, levels.index(low)] <= y[:, 0]) & (y[:, 0] <= q[:, levels.index(high)])).mean()
            for low, high in ((0.25, 0.75), (0.05, 0.95))
        ]
        score = f"{scores[column]:.5g} | {scores[column] / scores[ENSEMBLE]:.3f}"
        print(f"| {name} | {column} | {len(y):,} | {score} | {inside[0]:.1%} | {inside[1]:.1%} |")


def streams(rng: np.random.Generator) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    def stream(rounds, noise, bias=0.0, draw=rng.standard_normal):
        truth = 20 + 0.3 * rng.standard_normal(rounds).cumsum()
        experts = truth[:, None] + noise * draw((rounds, np.shape(noise)[-1]))
        return experts, truth + bias + draw(rounds)

    alike, one_good = np.full(6, 0.7), np.array([0.2, 2, 2, 2, 2, 2])
    return {
        "no signal": stream(500, alike),
        "no signal, 30 rounds": stream(30, alike),
        "one best expert": stream(500, one_good),
        "one best expert, 30 rounds": stream(30, one_good),
        "the best expert switches": stream(600, np.repeat([np.roll(one_good, k) for k in range(3)], 200, 0)),
        "a shared bias": stream(500, alike, bias=1.0),
        "heavy tails": stream(500, alike, draw=lambda size: rng.standard_t(2.5, size)),
    }


def synthetic(rule: str) -> None:
    ratios: dict[str, list[list[float]]] = {}
    for seed in range(SEEDS):
        for name, (x, y) in streams(np.random.default_rng(seed)).items():
            errors = [
                np.mean((hc.replay(x, y, one).predictions - y) ** 2) for one in ("mlpoly", rule, "mean")
            ]
            ratios.setdefault(name, []).append([error / errors[-1] for error in errors[:-1]])
    print("| stream | ML-Poly / mean | hedgecast / mean |\n|---|--:|--:|")
    for name, values in ratios.items():
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in np.exp(np.log(values).mean(0)))} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--rule", default="auto")
    arguments = parser.parse_args()
    if arguments.folder:
        suite(arguments.folder, arguments.rule)
        print()
    synthetic(arguments.rule)
