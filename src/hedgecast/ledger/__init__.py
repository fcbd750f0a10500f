"""The state file: the facts of a daily job, in SQLite, and a checkpoint that can be thrown away.

A run goes through these in order:

    file        opens one transaction, and `store` reads and writes its tables
    settings    holds the run to the options of the first
    delivery    reads the day's table in the light of earlier ones
    intake      stores what is new in it, by way of `rounds` and `outcomes`
    history     gives stored rounds back as a `Panel`
    checkpoint  keeps what was learned from them

`roster` and `stamps` say what the stored arrays and times stand for. `export` lists every fact.
"""
