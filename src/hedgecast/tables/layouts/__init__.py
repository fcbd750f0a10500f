"""A `Table` to `Facts`, and combined forecasts back to its rows. Start at `reading`.

base            what every layout can do
wide            a column per expert
long            a row per expert
across          periods across the columns, and a row per series and expert
joining         several tables as one
rows            the keys and the outcome of each row, in any layout
repeats         rows that have the same keys
outcomes        outcomes that come in a table of their own
expert_columns  which columns of a wide table are experts
class_columns   a column per expert and class
intervals       columns that hold a model's quantiles or parameters
non_experts     columns that are no forecast, or too good to be one
leaks           columns that were computed from the outcome
placeholders    numbers that stand for no value
period_labels   experts that label one period in two ways
"""
