"""The reference: the forecast that ours is measured against, such as the model that is in production.

It is read as one more expert, in whichever layout, and then taken off the list if --ignore or --experts
leaves it out.
"""

from dataclasses import replace

import numpy as np

from hedgecast.engine import Target, checks
from hedgecast.errors import InputError, RoundError
from hedgecast.tables.facts import Facts, Reference
from hedgecast.tables.options import Options, names
from hedgecast.tables.roles import Roles
from hedgecast.tables.vocabulary import find, plain


def admitted(roles: Roles, options: Options) -> tuple[Roles, Options]:
    """The roles and options under which the reference is read with the experts."""
    if options.reference is None or is_expert(options):
        return roles, options
    name = options.reference
    columns = [column for column in roles.ignored if plain(column) == plain(name)]
    ignored = tuple(column for column in roles.ignored if column not in columns)
    experts = [one for one in names(options.experts, roles.rest) if plain(one) != plain(name)]
    return replace(roles, rest=(*roles.rest, *columns), ignored=ignored), replace(
        options,
        ignore=[one for one in names(options.ignore, roles.ignored) if plain(one) != plain(name)],
        experts=None if options.experts is None else [*experts, name],
    )


def is_expert(options: Options) -> bool:
    """Whether the reference is combined too."""
    name = str(options.reference)
    ignored, wanted = (map(plain, names(given, [name])) for given in (options.ignore, options.experts))
    return plain(name) not in ignored and (options.experts is None or plain(name) in wanted)


def taken(facts: Facts, name: str, stays: bool, among: str) -> Facts:
    """The facts with the expert of this name as their reference. Unless it `stays`, it is no expert any more."""
    name = find(name, facts.experts, "--reference", among)
    position = facts.experts.index(name)
    facts = replace(facts, reference=Reference(name, facts.forecasts[:, :, position].copy()))
    if stays:
        return facts
    locate, others = facts.locate, [i for i in range(len(facts.experts)) if i != position]
    bands = facts.bands and replace(facts.bands, forecasts=facts.bands.forecasts.take(others, axis=2))
    return replace(
        facts,
        experts=tuple(facts.experts[i] for i in others),
        forecasts=facts.forecasts.take(others, axis=2),
        bands=bands if bands and not np.isnan(bands.forecasts).all() else None,
        locate=locate and (lambda round, expert: locate(round, None if expert is None else others[expert])),
    )


def check(facts: Facts, target: Target) -> None:
    """Refuse a reference that cannot be scored. One that is an expert is checked with the others."""
    if facts.reference is None or facts.reference.name in facts.experts:
        return
    try:
        checks.refuse_infinite(facts.reference.forecasts[..., None])
        checks.check_forecasts(facts.reference.forecasts[..., None], target)
    except RoundError as error:
        raise InputError(
            error.at(f"{facts.place(error.round)}, reference {facts.reference.name!r}")
        ) from None
