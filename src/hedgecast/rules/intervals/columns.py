"""What the rule is told of each end of each round, in place of experts' forecasts."""

POINT = 0  # the point forecast, as it was issued
SPREAD = 1  # the mean distance of the experts' points from their mean
THEIRS = 2  # this end of the experts' own intervals, combined; NaN if they have none
COLUMNS = 3
