"""A `Table` to `Facts`, and combined forecasts back to its rows. Start at `gathering`.

rows        the keys and the outcome of each row, in either layout
wide        a column per expert; `books` if per expert and class, `intervals` for Nixtla's bounds
long        a row per expert
outcomes    outcomes that come in a table of their own
suspects    columns that are no forecast, or too good to be one
"""
