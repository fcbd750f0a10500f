"""A hubverse hub, from its folder to `Facts` and back.

config      what hub-config/ declares
metadata    what model-metadata/ says, and a draft for the ensemble
roster      which models are combined
models      the models' files
calendar    the dates of rounds and of outcomes
truth       the target data, and when a round could use each version
strays      labels in the target data that tasks.json does not list
parts       the rows of one target and output type, as `Facts`
samples     the ensemble's samples, drawn from the models'
submission  the ensemble's files
"""
