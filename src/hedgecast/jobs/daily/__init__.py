"""The job with a state file, which `hedgecast.ledger` reads and writes.

job         add a table to the file, and forecast its new rounds
resume      carry the learner on from its checkpoint, or rebuild it
promised    what a promise keeps with each round
scoring     add the rounds that a run settles to the scores
health      the recent losses, and tests of whether something has gone wrong
status      where a file stands, for `hedgecast state show`
"""
