"""`Combiner` as an estimator of `river` and of `sklearn`. Each needs the extra of its name."""
