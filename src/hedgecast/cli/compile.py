"""`hedgecast compile`."""

import click


@click.command(short_help="Compile ahead of time, for an image or a service.")
@click.option(
    "--rule", "rules", multiple=True, metavar="NAME", help="A rule; repeat it for more. By default auto."
)
@click.option(
    "--loss",
    "losses",
    multiple=True,
    metavar="NAME",
    help="A loss; repeat it for more. By default squared for points, and pinball for quantiles.",
)
def compile(rules: tuple[str, ...], losses: tuple[str, ...]) -> None:
    """Fill the cache of machine code, so that later runs start at full speed.

    No run needs this. A small job runs uncompiled, and a large or recurring one compiles by itself. Each rule
    is compiled for each loss, with intervals, the promise and the verdict. The code is for this kind of
    processor, and is kept beside the package, or in the folder that NUMBA_CACHE_DIR names.

    \b
    hedgecast compile
    hedgecast compile --rule auto --rule mlpoly --loss mae
    """
    from hedgecast.jobs import precompile

    for line in precompile.run(rules, losses):
        click.echo(line)
