"""The minimax theory of prediction with expert advice, on binary outcomes and forecasts in [0, 1].

game        the game that all the rest is about
values      its minimax regret, from the solvers `absolute`, `grids` and `static`
limits      bounds on that regret, some of them from `coins`
duels       one of the `players`, or any rule, against one of the `adversaries`
traces      a run round by round
vovk        Vovk's algorithm from the inside
batch       a run as a fixed predictor
"""

from hedgecast.losses.analysis import Analysis, analyze
from hedgecast.losses.mixing import least_c
from hedgecast.rules.vovk import EmptyIntervalError
from hedgecast.theory.adversaries import ADVERSARIES, Adversary, Transcript
from hedgecast.theory.batch import Predictor, online_to_batch
from hedgecast.theory.duels import Duel, duel
from hedgecast.theory.game import Game, Number, TooLargeError
from hedgecast.theory.limits import Bounds, bounds, lower_bound, upper_bound
from hedgecast.theory.players import OptimalPlayer, optimal_player
from hedgecast.theory.traces import Trace, trace
from hedgecast.theory.values import minimax_value, random_adversary_bound
from hedgecast.theory.vovk import Realizability, complement_trick, realizable, vovk_round

__all__ = [
    "ADVERSARIES",
    "Adversary",
    "Analysis",
    "Bounds",
    "Duel",
    "EmptyIntervalError",
    "Game",
    "Number",
    "OptimalPlayer",
    "Predictor",
    "Realizability",
    "TooLargeError",
    "Trace",
    "Transcript",
    "analyze",
    "bounds",
    "complement_trick",
    "duel",
    "least_c",
    "lower_bound",
    "minimax_value",
    "online_to_batch",
    "optimal_player",
    "random_adversary_bound",
    "realizable",
    "trace",
    "upper_bound",
    "vovk_round",
]
