import inspect
import json
import pickle
from dataclasses import fields

import polars as pl

import hedgecast as hc
from hedgecast.messages import Message
from hedgecast.tables.options import Options


def test_the_summary_gives_each_message_its_level_and_code():
    y = [1.0, 2.0, 4.0, 4.0]
    table = pl.DataFrame({"time": [1, 2, 3, 3], "y": y, "A": y, "B": [2.5] * 4})
    summary = hc.combine(table, rule="mean").summary
    found = [(message["level"], message["code"]) for message in summary["messages"]]
    assert found == [("note", "repeated-rows"), ("warning", "copy-of-outcome")]
    assert [message["text"] for message in summary["messages"]] == summary["notes"] + summary["warnings"]
    assert {type(text) for text in summary["notes"] + summary["warnings"] + summary["timing"]} == {str}
    assert json.loads(json.dumps(summary)) == summary


def test_braces_in_a_users_text_stay_as_they_are():
    message = Message("some", "Column '{x}' has {rows}, first at {place}.", rows=1000, place="{rows}.csv")
    assert message == "Column '{x}' has 1,000, first at {rows}.csv."
    again = pickle.loads(pickle.dumps(message))
    assert again.merged(message) == "Column '{x}' has 2,000, first at {rows}.csv." and again.code == "some"


def test_help_on_combine_lists_every_option():
    assert list(inspect.signature(hc.combine).parameters) == ["table", *(one.name for one in fields(Options))]
    assert "issued_at : HH:MM\n    Forecasts were issued then" in hc.combine.__doc__
