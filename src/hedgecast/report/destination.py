"""Where a report may be written."""

import os
from pathlib import Path

from hedgecast.errors import SettingError
from hedgecast.tables.files import write


def check(path: str | os.PathLike[str]) -> None:
    """Refuse a path that cannot be written, or where a slip would replace data, such as an input, with a page."""
    write.check(os.fspath(path), table=False)
    target = Path(path)
    if target.suffix.lower() in (".html", ".htm") or os.fspath(path).startswith("/dev/"):
        return
    if target.is_file() and target.stat().st_size:
        raise SettingError(
            f"The report would overwrite {path}, which is not an .html file. Choose another path."
        )
