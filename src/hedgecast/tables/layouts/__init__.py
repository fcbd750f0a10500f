"""A `Table` to `Facts`, and combined forecasts back to its rows. Start at `reading`.

base            what every layout can do
wide            a column per expert
long            a row per expert
rows            the keys and the outcome of each row, in either layout
outcomes        outcomes that come in a table of their own
class_columns   a column per expert and class
intervals       columns that hold the ends of a model's intervals
non_experts     columns that are no forecast, or too good to be one
"""
