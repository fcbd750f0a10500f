"""The largest tables that are taken on. Each is checked before the memory is."""

from hedgecast.errors import InputError

MAX_EXPERTS = 20_000
MAX_CELLS = 500_000_000  # of a long table once pivoted: 4 GB


def check_experts(count: int) -> None:
    if count > MAX_EXPERTS:
        raise InputError(
            f"The table has {count:,} experts, and the limit is {MAX_EXPERTS:,}. Check that these are "
            "experts, not series or times; if they are, choose among them with --experts."
        )


def check_cells(rounds: int, parts: int, experts: int) -> None:
    if rounds * parts * experts > MAX_CELLS:
        each = f" x {parts:,} levels or classes" if parts > 1 else ""
        raise InputError(
            f"Pivoted, the table would have {rounds:,} rounds{each} x {experts:,} experts = "
            f"{rounds * parts * experts:,} cells, and the limit is {MAX_CELLS:,}. Check that the same "
            "experts recur from round to round; if they do, split the table by series or pass --experts."
        )
