"""Tables in and out. On its way to the engine a table takes four forms:

    table   `Table`: the cells as they were read. From `files/` or the caller's `frames`, by `joining`.
    roles   `Roles`: which column is what. `guesses` and `blocks` propose columns, by the names in
            `vocabulary` and by their values, `doubts` checks the result, and `cells` reads each column.
    facts   `Facts`: forecasts and outcomes under fixed names. From `layouts/`, which also knows the way back,
            with the help of `rows`, `experts/`, `checks/`, `outcome_file` and `reference`.
    panel   `Panel`: the engine's rounds, with their names. `timing/` says what each of them may know.

`reading` takes the first three steps. `hub/` takes a hubverse folder to `Facts`, and back to a submission.
Used at every step: `options`, `limits`, `values/` (how numbers and dates are spelled and compared) and `survey`
(what part of a panel cannot see alone).
"""
