import importlib
import sys

import pytest

import hedgecast as hc


@pytest.mark.parametrize("extra", ["river", "sklearn"])
def test_a_missing_extra_gives_the_install_command(monkeypatch, extra):
    monkeypatch.delitem(sys.modules, f"hedgecast.adapters.{extra}", raising=False)
    for name in [extra, *(name for name in sys.modules if name.startswith(f"{extra}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(hc.HedgecastError, match=rf"pip install .*\[{extra}\]") as caught:
        importlib.import_module(f"hedgecast.adapters.{extra}")
    assert isinstance(caught.value, ImportError)
