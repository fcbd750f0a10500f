"""What each round may know. The engine's schedule does the rest.

versions    each round's outcome, and its corrections
origins     when each round was issued, and when its outcome was known
steps       a series' own unit of time, in which --ahead and --lag may count
"""
