"""Make examples/el_nino.csv: six models forecast the sea temperature off Peru, 1 to 3 months ahead.

The data are monthly means in degrees Celsius for the Nino 1+2 region (0-10 S, 90-80 W), 1950-2010,
from the ERSST.V3B set of the US National Oceanic and Atmospheric Administration. They are in the
public domain, and ship with statsmodels as `statsmodels.datasets.elnino`.

Each model is a function of the months up to the origin, so none can look ahead.

    pip install statsmodels && python scripts/make_example.py
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.datasets import elnino
from statsmodels.tsa.ar_model import AutoReg
from statsmodels.tsa.holtwinters import ExponentialSmoothing
from statsmodels.tsa.statespace.sarimax import SARIMAX

OUTPUT = Path(__file__).parent.parent / "examples" / "el_nino.csv"
FIRST_ORIGIN = "1971-01"
AHEAD = 3
YEAR = 12
WINDOW = 30 * YEAR  # the usual length of a climate normal


def seasons(past):
    """The departures from each calendar month's mean, and those means for the months ahead."""
    month = np.arange(past.size + AHEAD) % YEAR
    normal = np.array([past[first::YEAR].mean() for first in range(YEAR)])[month]
    return past - normal[: past.size], normal[past.size :]


def climatology(past):
    """The mean of the calendar month."""
    return seasons(past[-WINDOW:])[1]


def persistence(past):
    """The latest departure from the normal stays as it is."""
    anomaly, normal = seasons(past[-WINDOW:])
    return normal + anomaly[-1]


def autoregression(past):
    """AR(3) on the departures."""
    anomaly, normal = seasons(past[-WINDOW:])
    return normal + AutoReg(anomaly, lags=3).fit().forecast(AHEAD)


def analogues(past, length=4, neighbours=10):
    """What followed the stretches of the past that are most like the last few months."""
    anomaly, normal = seasons(past)
    stretches = np.lib.stride_tricks.sliding_window_view(anomaly, length + AHEAD)
    distance = np.square(stretches[:, :length] - anomaly[-length:]).sum(axis=1)
    return normal + stretches[np.argsort(distance, kind="stable")[:neighbours], length:].mean(axis=0)


def holt_winters(past):
    """Exponential smoothing of a level and an additive season."""
    model = ExponentialSmoothing(past[-WINDOW:], seasonal="add", seasonal_periods=YEAR)
    return model.fit(use_brute=False).forecast(AHEAD)


def sarima(past):
    """SARIMA(2,0,0)(0,1,1), with its coefficients estimated again after each December."""
    whole_years = past[: past.size // YEAR * YEAR]
    return _sarima(past).filter(_sarima_coefficients(tuple(whole_years))).forecast(AHEAD)


def _sarima(past):
    return SARIMAX(past[-WINDOW:], order=(2, 0, 0), seasonal_order=(0, 1, 1, YEAR))


@cache
def _sarima_coefficients(past):
    return _sarima(np.array(past)).fit(method="powell", disp=False).params


MODELS = (climatology, persistence, autoregression, analogues, holt_winters, sarima)


def main():
    years = elnino.load_pandas().data
    temperature = years.drop(columns="YEAR").to_numpy().ravel()
    months = pd.date_range(f"{years['YEAR'].iloc[0]:.0f}-01", periods=temperature.size + AHEAD, freq="MS")
    outcomes = np.append(temperature, [np.nan] * AHEAD)
    blocks = []
    for seen in range(months.searchsorted(FIRST_ORIGIN) + 1, temperature.size + 1):
        ahead = slice(seen, seen + AHEAD)
        keys = {"time": months[ahead], "origin": months[seen - 1], "y": outcomes[ahead]}
        blocks.append(pd.DataFrame(keys | {model.__name__: model(temperature[:seen]) for model in MODELS}))
    pd.concat(blocks).to_csv(OUTPUT, index=False, float_format="%.2f", lineterminator="\n")


if __name__ == "__main__":
    main()
