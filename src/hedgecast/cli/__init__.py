"""The command line: arguments in, messages out.

Each command is a module here that holds a Click command of its own name. Such a module imports nothing heavy
until it runs, so that --help is quick. `console` is what they share.
"""

import gc
from importlib import import_module
from typing import Any

import click

from hedgecast import __version__
from hedgecast.cli import console
from hedgecast.errors import HedgecastError

COMMANDS = ("combine", "compare", "compile", "state", "theory")


class _Commands(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the whole process. Sweeping Numba's many objects would take a quarter of a short run."""
        gc.set_threshold(200_000)
        try:
            return super().__call__(*args, **kwargs)
        finally:
            gc.freeze()

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with console.announcing():
                return super().invoke(ctx)
        except HedgecastError as error:
            raise click.ClickException(console.printable(str(error))) from None
        except MemoryError:
            raise click.ClickException("The job does not fit in memory. Split the table by series.") from None


@click.group(
    "hedgecast",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="hedgecast")
def main() -> None:
    """Combine forecasts online, with no leak and a regret certificate on every run."""
