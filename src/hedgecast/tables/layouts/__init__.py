"""The shapes of a table. Each reads a `Table` into `Facts`, and puts combined forecasts back on its rows.

base    what every layout can do
wide    a column per expert
long    a row per expert
across  periods across the columns, and a row per series and expert
"""
