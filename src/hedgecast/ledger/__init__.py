"""The state file: the facts of a daily job, in SQLite, and checkpoints that can be thrown away.

A run goes through these in order:

    file        opens one transaction
    settings    holds the run to the options of the first
    delivery    reads the day's table, with the `columns` in their earlier roles; `disguise` spots a renamed outcome
    intake      adds what is new in it, by way of `outcomes`, `rounds` and `sample_weights`, which note the `changes`
                `plausibility` holds its values against the record, and `notices` its names and times
    history     gives stored rounds back as a `Panel`
    checkpoint  keeps what was learned from them

Beneath them, from the top down:

    store       the open file as a `Ledger`, which gives the facts as `stored` defines them
    extents     what a run must know of the whole history; like a checkpoint, it is kept in the `cache`
    blocks      writes `records` in blocks, and finds them by series and time
    journal     the checked entries that hold the blocks; `migration` fills it from a file of format 1

`roster` and `stamps` say what the stored arrays and times stand for, and `slots` matches rows by series and time.
`repair` undoes and renames. `export` lists every fact, and `exported` reads that list as a table.
"""
