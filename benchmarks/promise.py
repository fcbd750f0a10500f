"""What the promise costs: the loss with it over the loss without it, on each set of the accuracy suite.

    python benchmarks/promise.py FOLDER [--shares 10%,5%,2%] [--without SET,SET]

FOLDER is that of accuracy.py. Sets with fewer than 30 origins, and those in --without, are shown but are left
out of the geometric mean and the median.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import polars as pl

import hedgecast as hc

FEWEST_ORIGINS = 30


def prices(folder: Path, shares: list[str], without: list[str]) -> None:
    print(f"| set | loss | origins | alone / mean | {' | '.join(f'price at {share}' for share in shares)} |")
    print("|---|---|--:|--:|" + "--:|" * len(shares))
    counted = []
    for entry in json.loads((folder / "baselines.json").read_text()):
        table = pl.read_parquet(folder / f"{entry['set']}.parquet")
        alone, *held = (
            hc.combine(table, loss=entry["loss"], lag=0, never_worse_than=share).summary
            for share in (None, *shares)
        )
        for summary in held:
            if summary["promise"]["worst_ratio"] is not None:
                assert summary["promise"]["worst_ratio"] <= 1 + summary["promise"]["share"]
        origins, loss = table["origin"].n_unique(), alone["loss"]
        ratios = [
            loss["combined"] / loss["mean"],
            *(one["loss"]["combined"] / loss["combined"] for one in held),
        ]
        if origins >= FEWEST_ORIGINS and entry["set"] not in without:
            counted.append(ratios)
        print(f"| {entry['set']} | {entry['loss']} | {origins:,} | {_cells(ratios)} |", flush=True)
    print(f"| **geometric mean of {len(counted)}** | | | {_cells(np.exp(np.log(counted).mean(axis=0)))} |")
    print(f"| **median** | | | {_cells(np.median(counted, axis=0))} |")


def _cells(ratios) -> str:
    return " | ".join(f"{ratio:.3f}" for ratio in ratios)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--shares", default="10%,5%,2%")
    parser.add_argument("--without", default="")
    arguments = parser.parse_args()
    prices(arguments.folder, arguments.shares.split(","), arguments.without.split(","))
