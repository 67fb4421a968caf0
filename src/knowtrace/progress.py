"""How long work tells whoever is watching, such as the command line's progress bars, how far it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

Watcher = Callable[[str, float, float | None], None]
"""Called with the name of a stage, how much of it is done, and its total if that is known."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Send the reports made inside the block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report(stage: str, done: float = 0, total: float | None = None) -> None:
    """Say how far a stage is. A stage lasts until another is reported."""
    if watcher := _watcher.get():
        watcher(stage, done, total)
