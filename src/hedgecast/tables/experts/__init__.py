"""Which columns hold whose forecasts, once the keys and the outcome have their roles.

expert_columns    the point forecasts of a wide table
class_columns     a column per expert and class
quantile_columns  columns that hold a model's quantiles or parameters
non_experts       numeric columns that are no forecast, such as ids and features
leaks             columns that were computed from their row's outcome
over_time         the same for a series' outcomes over time, such as a moving average
copies            experts that are identical to the outcome
"""
