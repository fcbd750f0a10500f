"""Whole jobs: a table in, a `Result` out. `dispatch` holds `combine`, which picks one of four:

    memory      a table that fits in memory. Read this one first: the others vary its steps
    daily/      a table that is added to a state file; `record` reads such a file's whole history back
    hub/        a hubverse folder
    cluster/    Parquet files, on Dask

`comparison` holds `compare`, which ranks several rules on one table. `precompile` fills the cache of machine code.
All of them share `learning`, which plays a panel and its `intervals`; `results/`; and `guards`, which keeps
outputs off inputs.
"""

from hedgecast.jobs.dispatch import combine
from hedgecast.jobs.results.result import Result

__all__ = ["Result", "combine"]
