"""A module for each question that the page answers. Each function draws one `Chart` from a `View`.

losses       Did combining help?
forecasts    What was forecast?
weights      Whom do we trust, and since when?
regret       How far behind can we be?
breakdowns   Where does it work?
calibration  Do the forecasts mean what they say?
intervals    Do the intervals hold at every horizon?
"""
