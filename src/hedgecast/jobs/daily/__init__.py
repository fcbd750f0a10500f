"""The job with a state file, which `hedgecast.ledger` reads and writes.

job         add a table to the file, and forecast its new rounds
plan        which rounds a run must forecast, learn and score
resume      carry the learner on from its checkpoint, or rebuild it
promised    keep a promise from run to run
scoring     add the rounds that a run settles to the scores
health      the recent losses, and tests of whether something has gone wrong
status      where a file stands, for `hedgecast state show`
"""
