"""Run the daily job in a process of its own, under duress."""

import itertools
import multiprocessing
import os
import signal
import sqlite3
import sys

import hedgecast as hc
from hedgecast.ledger import repair

REFUSED = 3
ACTIONS = {
    "undo": lambda state, table: repair.undo(state),
    "rename": lambda state, table: repair.rename(state, "expert", "A", "Z"),
    "merge": lambda state, table: repair.rename(state, "series", "South", "south"),
    "reissue": lambda state, table: hc.combine(table, state=state, reissue=True),
    "upgrade": lambda state, table: hc.combine(table, state=state),
}


def start(folder, table, **duress):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["hedgecast.jobs.daily.job", "hedgecast.ledger.repair", "pytest"]
    )  # so that no child has to
    process = context.Process(target=_job, args=(str(folder), str(table)), kwargs=duress)
    process.start()
    return process


def run(folder, table, **duress):
    """The exit code."""
    process = start(folder, table, **duress)
    process.join(120)
    return process.exitcode


def _job(folder, table, kill_at=None, room=None, fatal=False, output="out.csv", action=None):
    """Die before the write step `kill_at`, or find that no file can be written beyond `room` bytes."""
    import resource

    from feeding import RULE_H

    steps, last, connect = itertools.count(), [None], sqlite3.connect

    def step(what):
        if what != last[0] and next(steps) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        last[0] = what

    def statement(text):
        words = text.split()[:3]
        if words[0] in ("INSERT", "REPLACE", "UPDATE", "DELETE", "DROP", "COMMIT"):
            step(text[:40] if "journal" in words else words)  # Each entry of the journal is a step.

    def traced(*arguments, **keywords):
        db = connect(*arguments, **keywords)
        db.set_trace_callback(statement)
        return db

    def audit(event, arguments):
        if event in ("open", "os.rename", "os.link", "os.remove") and str(arguments[0]).startswith(folder):
            step((event, arguments))

    sqlite3.connect = traced
    sys.addaudithook(audit)
    if room is not None:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if fatal else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    try:
        if action:
            ACTIONS[action](f"{folder}/s.db", table)
        else:
            hc.combine(table, state=f"{folder}/s.db", output=f"{folder}/{output}", **RULE_H)
    except hc.HedgecastError:
        sys.exit(REFUSED)
