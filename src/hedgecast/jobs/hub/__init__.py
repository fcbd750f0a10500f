"""The job on a hubverse hub, which `hedgecast.tables.hub` reads and writes.

job       from the folder to the submission
learning  one target and output type, under the promise
ensemble  its forecasts and its weights as tables
summary   what happened
"""
