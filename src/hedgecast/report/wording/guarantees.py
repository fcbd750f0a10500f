"""The promise and the certificate in words. What is proved and what is measured are never in one figure."""

from hedgecast.hindsight.summary import Summary
from hedgecast.messages import count, number, percent
from hedgecast.report.wording.losses import ratio

MOST_TIMES = 100  # A regret of more than so many times an expert's loss is not given as a share of it.


def promise(summary: Summary) -> str:
    """What was promised in advance, how close we came to the limit, and what it took. Empty without a promise."""
    kept = summary["promise"]
    if kept is None:
        return ""
    whose = f"that of {summary['reference']!r}" if summary["reference"] else "the plain mean's"
    terms = ["Whatever happens, and however late the outcomes come, hedgecast's summed loss"]
    if kept["each_series"]:
        terms.append("in each series")
    terms.append(f"is never more than {100 * kept['share']:g}% above {whose}")
    scope = []
    if kept["no_reference"]:
        scope.append("over the rounds that both forecast")
    if kept["corrected"]:
        scope.append("on the outcomes as they were first known")
    said = [", ".join([" ".join(terms), *scope]) + "."]

    if kept["worst_ratio"] is not None:
        where = "" if kept["banks"] == 1 else " in any series" if kept["each_series"] else " in any pool"
        said.append(f"The highest ratio of the two so far{where} is {kept['worst_ratio']:.4f}.")
    if kept["held_back"]:
        said.append(
            f"Keeping it held the forecast back in {kept['held_back']:,} of {count(kept['rounds'], 'round')}."
        )
    else:
        said.append("It has held no forecast back.")
    if kept["no_reference"]:
        said.append(f"The reference had no forecast in {count(kept['no_reference'], 'round')}.")
    if kept["corrected"] and (now := ratio(kept["loss"], kept["reference_loss"])) is not None:
        said.append(f"On the corrected outcomes the ratio is now {now:.4f}.")
    if kept["reserved"]:
        waiting = count(kept["pending"], "round")
        said.append(f"It also allows for the worst that could happen in {waiting} with no outcome yet.")
    return " ".join(said)


def guarantee(summary: Summary) -> str:
    """The certificate in two sentences: the expert that we did worst against, and what the rule's theorem allows."""
    regret, rival = float(summary["regret"] or 0), summary["regret_against"]
    if rival is None:
        return ""
    name, own = rival["expert"], rival["loss"]
    times = ratio(abs(regret), own)
    in_shares = times is not None and times < MOST_TIMES

    def amount(loss: float) -> str:
        return percent(abs(loss) / own) if in_shares else number(abs(loss))

    everywhere = summary["by_expert"][name]["rounds"] == summary["scored"]
    whose = "that expert's" if everywhere else "that expert's, on the rounds that it forecast"
    if regret > 0:
        standing = (
            f"hedgecast is furthest behind {name!r}: its summed loss is {amount(regret)} above {whose}."
        )
    elif regret < 0:
        standing = f"hedgecast is ahead of every expert, and closest to {name!r}: "
        standing += f"its summed loss is {amount(regret)} below {whose}."
    else:
        standing = f"hedgecast trails no expert, and is level with {name!r}."

    if summary["bound"] is None:
        return f"{standing} There is no bound: {summary['no_bound']}."
    if not is_telling(summary):
        return f"{standing} The rule's bound says nothing here, since it exceeds hedgecast's whole loss."
    drift = summary["drift"]
    proved = summary["bound"] - drift
    allowed = f"On this data the rule's theorem allows {amount(proved)} {'above' if proved >= 0 else 'below'}"
    if abs(drift) <= 1e-3 * abs(proved):
        return f"{standing} {allowed}."
    causes = (
        "the promise, late outcomes and guards" if summary["promise"] else "late outcomes, batches and guards"
    )
    return (
        f"{standing} {allowed}; what it does not cover, such as {causes}, {'added' if drift > 0 else 'saved'} "
        f"{amount(drift)}, which is measured and not proved."
    )


def is_telling(summary: Summary) -> bool:
    """Whether there is a bound that says anything. Regret cannot exceed our whole loss, unless losses are negative."""
    bound, whole = summary["bound"], float(summary["summed_loss"] or 0)
    return bound is not None and not 0 <= whole < max(bound, bound - summary["drift"])
