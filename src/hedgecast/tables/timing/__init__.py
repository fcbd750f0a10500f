"""What each round may know. Times are assigned here and nowhere else, and the engine only orders them.

assign      `assign_times`: when each round was issued, and when each outcome was known
versions    each round's outcome, and its corrections
steps       a series' own unit of time, in which --ahead, --lag and horizons count
periods     times that label a day, a week or a month, whose outcome is known when that is over
ticks       assigned times as the engine's integers
"""
