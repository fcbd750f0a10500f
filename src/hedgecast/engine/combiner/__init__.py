"""`Combiner`, which runs the engine one round at a time.

combiner    what callers use; it matches each outcome with its round
pending     the rounds that await their outcome
stream      forecasts and learns rounds, and lets experts join
advice      reads the experts' forecasts from sequences, dicts and frames
records     a round as one row of doubles
quick       the quick way to run a single record of point forecasts
intervals   the learner of the intervals
keeper      the promise
"""

from hedgecast.engine.combiner.combiner import Combiner

__all__ = ["Combiner"]
