"""polars' threads do not survive a fork, and a child that needs them would wait for ever."""

import os
from functools import cache
from threading import Thread

import polars as pl

from knowtrace.errors import InputError

PATIENCE = 5.0
_FIRST_PROCESS = os.getpid()


def refuse_broken_fork() -> None:
    """Raise an error where polars would hang. A fork made before polars started its threads is fine."""
    if (process := os.getpid()) != _FIRST_PROCESS and not _polars_answers(process):
        raise InputError(
            "This process was forked from one that had already used polars, which cannot work after that. "
            'Start processes with multiprocessing.get_context("spawn"), or use threads.'
        )


@cache
def _polars_answers(process: int) -> bool:
    table = pl.LazyFrame({"number": [process, 0]})
    probe = Thread(
        target=lambda: table.sort("number").collect().to_series().sort(descending=True), daemon=True
    )
    probe.start()
    probe.join(PATIENCE)
    return not probe.is_alive()
