"""The events that the loop handles. Each is one integer, which holds its kind and an index.

FORECAST and LEARN name a round. CLOSE names a stream, and ends its open batches. CERTIFY then adds up
that stream's certificates, and is only ever run on a copy.
"""

from typing import Any

from hedgecast.compiled import piece

FORECAST, LEARN, CLOSE, CERTIFY = range(4)


def event(kind: Any, index: Any) -> Any:
    """An event, or an array of them."""
    return 4 * index + kind


@piece
def kind_of(event: Any) -> Any:
    return event & 3


@piece
def index_of(event: Any) -> Any:
    return event >> 2
