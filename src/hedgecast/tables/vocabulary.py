"""What other tools and people call their columns. This is all that hedgecast knows of names.

Names are as `plain` spells them: in lower case, with underscores between the words.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from hedgecast.errors import SettingError
from hedgecast.messages import choices

COMBINED = "hedgecast"


@lru_cache(50_000)
def plain(name: str) -> str:
    """A column's name without its letter case and its choice of separator."""
    words = "".join(c for c in unicodedata.normalize("NFKC", name) if c.isprintable() or c.isspace())
    return re.sub(r"[\s._-]+", "_", words.strip().lower()).strip("_") or name


def find(name: str, known: Sequence[str], option: str, among: str) -> str:
    """The one of `known` that an option means."""
    matches = [name] if name in known else [other for other in known if plain(other) == plain(name)]
    if len(matches) != 1:
        raise SettingError(f"{option} names {name!r}, which is not among {among}. {choices(name, known)}")
    return matches[0]


def is_ours(name: str) -> bool:
    """Whether a column is the output of an earlier run."""
    return bool(re.fullmatch(rf"{COMBINED}(-(lo|hi|q)-[\d.]+)?", name, re.IGNORECASE))


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Names that no forecast would have.
ACTUALS = _words("actual actuals outcome observed observation truth y_true realized realised")
# The names that give a column its role.
ROLES = {
    "outcome": ACTUALS | {"y"},
    "time": _words(
        "time ds date datetime date_time timestamp target_date target_time target_end_date valid_time"
    ),
    "origin": _words("origin cutoff issued issued_at issue_time issue_date origin_date forecast_origin"),
    "known_at": _words("known_at as_of asof"),
    "series": _words("series unique_id"),
    "expert": _words("expert model model_id model_name model_desc forecaster bookmaker"),
    "value": _words("value forecast prediction predictions predicted probability odds yhat y_hat y_pred"),
    "quantile": _words("quantile quantile_level"),
    "class": _words("class"),
    "horizon": _words("horizon h step steps lead lead_time leadtime ahead steps_ahead forecast_horizon"),
}
# Names that take a role only if no column has one of the names above.
FALLBACKS = {
    "outcome": _words("target obs"),
    "series": _words("series_id item_id"),
    "time": _words("t round period day week month quarter year"),
}
# A model's point forecast beside its quantiles, the best first: fable, AutoGluon, R's forecast, Chronos.
POINTS = ("mean", "point_forecast", "point", "median", "0_5", "p50", "q50")
# In a table of outcomes, when each was published.
PUBLISHED = _words("vintage vintage_date release_date released published published_at publication_date")
# Columns that tell rows apart, where nothing but the name says what for.
SOURCES = _words("source method team vendor provider institution algorithm key_figure")
DRAWS = _words("sample sample_id draw rep path trajectory")

# The parts of a time that is spread over columns, from the largest.
TIME_PARTS = {
    "year": _words("year yr yyyy fy jahr année annee año ano"),
    "quarter": _words("quarter qtr quartal trimestre"),
    "month": _words("month mon mm monat mois mes"),
    "week": _words("week wk woche semaine semana"),
    "day": _words("day dd"),
    "hour": _words("hour hr hh he hour_ending"),
    "minute": _words("minute"),
}
AROUND_A_TIME_PART = r"^(fiscal|calendar|cal|iso)_|_(no|nr|num|number)$"
PERIODS_OF_A_DAY = _words("period settlement_period interval slot half_hour")

# What follows a model's name in a column that is its point forecast if it has no other, the best first.
CENTRES = ("median", "mean", "loc", "mu")
# The same for a parameter of its distribution, as neuralforecast and others write them, or a lone bound.
PARAMETERS = (
    r"(loc|mu|scale|sigma|sd|std|stddev|std_dev|stdev|se|stderr|var|variance|df|rho|lambda|logits|"
    r"total_count|lower|upper|lo|hi)(_\d+)?"
)
# The same for an end of an interval whose level is not given.
ENDS = r"(lower|upper|lo|hi)(_?bound|_?\d+)?|q(\d\d+|0_\d+)"

# Words in the name of a column that scores a forecast. A model may be named for its loss, as lgbm_mae is.
ERRORS = _words("error errors err abserr ape resid residual residuals accuracy")
MODELS_WITH_ERROR = _words("correction corrected squared absolute")
# Words in the name of a column that is no forecast, unless its values run with the experts'.
FEATURES = _words(
    "bias diff difference delta deviation dev variance gap pct percent % ratio share rate sigma sd std "
    "revenue turnover profit margin cost price discount promo promotion holiday flag weight stock inventory "
    "temperature temp cumulative cum ytd mtd lat latitude lon longitude count rank "
    "error mape smape wape mae mse rmse"
)
# Whole names of columns that are never experts.
NEVER_EXPERTS = {
    r"(sample_|case_)?weights?": "a weight",
    "|".join(sorted(ACTUALS)): "the outcome",
}
_ANY = (-float("inf"), float("inf"))
# What a column of whole numbers is if it has such a name, and stays in such a range.
WHOLE_NUMBERS = (
    (
        r"(row|line|obs|record)(_?(id|no|nr|num|number|name|names))?|index|idx|no|nr|#|level_0",
        "a row number",
        _ANY,
    ),
    (r"(.*_)?(id|code)|class|fold|window|split", "an id", _ANY),
    (
        r"region|zone|site|station|location|store|shop|item|product|sku|category|group|partition",
        "an id",
        _ANY,
    ),
    (r"(?!(.*_)?(last|prev|previous|prior)_)(.*_)?(year|yr)", "a year", (1000, 3000)),
    (r"month|quarter|week|day|hour|minute|weekday|dow|doy|(day|week)_?of_?.*", "a part of a date", (0, 366)),
    (r"t|round|period", "a count of rounds", _ANY),
)
