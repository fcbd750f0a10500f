"""`hedgecast theory`."""

from collections.abc import Callable
from typing import Any

import click

from hedgecast.cli.theory_io import columns, described, facts_of, read_game, read_loss, row, show

Command = Callable[..., None]
POINTS = (0.1, 0.3, 0.5, 0.7, 0.9)


@click.group(short_help="The minimax theory: losses, values, bounds and duels.")
def theory() -> None:
    """The minimax theory, for outcomes of 0 and 1 and forecasts between them.

    V(N, T) is the regret of the best player against the worst adversary, with N experts and T rounds.
    LOSS is a name such as squared, absolute or log, or module:function for your own function(y, p).
    """


def _about_a_loss(command: Command) -> Command:
    for option in (
        click.option("--plot", metavar="FILE", help="Draw it in this HTML file, which opens offline."),
        click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
        click.option("--loss", "named", metavar="LOSS", help="The same as giving LOSS first."),
        click.argument("loss", required=False),
    ):
        command = option(command)
    return command


def _about_a_game(command: Command) -> Command:
    for option in (
        click.option(
            "--advice", metavar="FILE", help="Static experts instead: a column each, a row per round."
        ),
        click.option("-T", "--rounds", metavar="T", help="The number of rounds."),
        click.option("-N", "--experts", metavar="N", help="The number of experts, such as 8 or 1e12."),
    ):
        command = option(command)
    return _about_a_loss(command)


@theory.command("loss", short_help="Which regret a loss allows.")
@_about_a_loss
@click.option("--eta", type=float, help="Also find the least c for which Vovk(c, eta) never fails.")
@click.option("--c", type=float, help="Also test Vovk(c, eta), by default at eta = 1/c.")
def analyze(loss: str | None, named: str | None, eta: float | None, c: float | None, **output: Any) -> None:
    """S, R, c and the regime of LOSS.

    \b
    hedgecast theory loss hellinger
    hedgecast theory loss my_module:my_loss --eta 2 --c 0.4
    """
    from hedgecast import theory
    from hedgecast.report import theory_figures as figures
    from hedgecast.rules import Vovk

    found = theory.analyze(read_loss(loss, named))
    points = [{"p": p, "S": found.S(p), "R": found.R(p)} for p in POINTS]
    facts = {name: getattr(found, name) for name in ("regime", "growth", "verdict", "c", "exact", "failed")}
    rows = [
        ("regime", f"{found.regime}: {found.growth}"),
        ("c", f"{found.c:.6g}"),
        ("answer", "exact" if found.exact else "numerical: evidence, not proof"),
        ("assumptions", found.failed or "all hold"),
        *((key, "".join(f"{point[key]:<12.5g}" for point in points)) for key in "pSR"),
    ]
    if c is not None:
        c, eta = Vovk(c=c, eta=eta).constants(found.loss, experts=2)
    if eta is not None:
        facts |= {"eta": eta, "least_c": theory.least_c(found.loss, eta)}
        rows.append(("least c", f"{facts['least_c']:.9g} at eta = {eta:g}"))
    if c is not None and eta is not None:
        bad = theory.realizable(found.loss, c, eta).witness
        facts |= {"realizable": bad is None, "witness": bad and bad._asdict()}
        rows.append((f"Vovk({c:g}, {eta:g})", "never fails" if bad is None else f"fails: {bad}"))
    title, facts = f"{found.loss} loss", {"loss": str(found.loss), **facts, "points": points}
    show(title, facts, rows, lambda: [figures.ratios({title: found}), figures.curve(found)], **output)


@theory.command(short_help="The minimax regret.")
@_about_a_game
def value(as_json: bool, plot: str | None, **words: str | None) -> None:
    """V(N, T): exact for absolute and log loss, and numerical, with its error, for small games of any other.

    \b
    hedgecast theory value absolute --experts 3 --rounds 200
    hedgecast theory value log --advice forecasts.csv
    """
    from hedgecast import theory
    from hedgecast.report import theory_figures as figures

    game = read_game(**words)
    exact = theory.minimax_value(*game.cut(game.rounds))
    lower, upper = (side[0] for side in theory.bounds(*game.cut(game.rounds)))
    facts = {**facts_of(game), **described(exact), "lower": lower, "upper": upper}
    rows = [row("upper bound", upper), row("V", exact), row("lower bound", lower)]
    show(str(game), facts, rows, lambda: [figures.value(game)], as_json, plot)


@theory.command(short_help="Every bound on the minimax regret.")
@_about_a_game
def bounds(as_json: bool, plot: str | None, **words: str | None) -> None:
    """Every upper and lower bound on V(N, T) that applies, with its theorem.

    \b
    hedgecast theory bounds absolute --experts 1e12 --rounds 1e6
    """
    from hedgecast import theory
    from hedgecast.report import theory_figures as figures

    game = read_game(**words)
    lower, upper = theory.bounds(*game.cut(game.rounds))
    facts = {**facts_of(game), "lower": lower[0], "upper": upper[0]}
    sided = [*(("upper", bound) for bound in upper[::-1]), *(("lower", bound) for bound in lower)]
    facts["bounds"] = [{"side": side, **described(bound)} for side, bound in sided]
    rows = [row(*bound) for bound in sided]
    show(str(game), facts, rows, lambda: [figures.value(game, exact=False)], as_json, plot)


@theory.command(short_help="Play a rule against an adversary.")
@_about_a_game
@click.option(
    "--rule",
    metavar="NAME[:key=value,...]",
    help="Any rule, or optimal. By default optimal where the game is solved, else vovk or adahedge.",
)
@click.option(
    "--adversary",
    metavar="NAME",
    default="greedy",
    help="optimal, fair-coin, splitting, squared or greedy (the default).",
)
@click.option("--seed", type=int, default=0, help="For the adversary's coins.")
@click.option(
    "--trace",
    is_flag=True,
    help="Show each round: advice, weights, losses, and a classical rule's potential.",
)
def duel(
    rule: str | None, adversary: str, seed: int, trace: bool, as_json: bool, plot: str | None, **words: Any
) -> None:
    """Play one game, and report the regret reached beside the bounds.

    \b
    hedgecast theory duel absolute --experts 3 --rounds 100 --rule hedge --adversary optimal
    hedgecast theory duel squared --experts 4 --rounds 5 --rule vovk --trace
    """
    from hedgecast import theory
    from hedgecast.report import theory_figures as figures
    from hedgecast.theory.duels import best_rule

    game = read_game(**words)
    rule = rule or best_rule(game)
    played = theory.duel(rule, adversary, *game.cut(game.rounds), seed=seed)
    facts = {**facts_of(game), "rule": rule, "adversary": adversary, "seed": seed}
    facts |= {
        name: getattr(played, name)
        for name in ("regret", "bound", "drift", "why", "forced", "lower", "upper")
    }
    facts["on_average"] = played.adversary.on_average
    promise = "on every player, " + ("on average" if played.adversary.on_average else "in every run")
    rows = [
        row("upper bound on V", played.upper),
        row(
            "the rule's bound",
            played.bound,
            played.why or (f"drift {played.drift:.6g}" if played.drift else ""),
        ),
        row("regret", played.regret),
        row("forced", played.forced, "this adversary promises nothing" if played.forced is None else promise),
        row("lower bound on V", played.lower),
    ]
    if trace:
        facts["trace"] = played.table()
        rows += [("", ""), *columns(facts["trace"])]
    title = f"{rule} against the {adversary} adversary: {game}"
    show(title, facts, rows, lambda: [figures.regret(title, played)], as_json, plot)
