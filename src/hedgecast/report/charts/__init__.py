"""A module for each question that the page answers. Each function draws one `Chart` from a `Record`.

helped       Did combining help?
forecasts    What was forecast?
trust        Whom do we trust, and since when?
behind       How far behind can we be?
where        Where does it work?
calibration  Do the forecasts mean what they say?
"""
