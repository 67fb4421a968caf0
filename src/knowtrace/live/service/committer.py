"""Group commit: requests that come in while one write reaches the disk share the next."""

import asyncio
from collections import deque
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException

from knowtrace.live.errors import ConflictError
from knowtrace.live.tracker import Tracker
from knowtrace.models.following.follower import Answer

MOST_WAITING = 500_000
# With no limit, all clients would soon wait on one commit, and reading would take turns with writing.
_FULL_GROUP = 16_000


class Committer:
    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._thread = tracker, ThreadPoolExecutor(1, "knowtrace-writer")
        self._waiting: deque[tuple[list[Answer], asyncio.Future[int]]] = deque()
        self._answers_waiting = 0
        self._writing: asyncio.Task[None] | None = None

    async def commit(self, batch: list[Answer]) -> int:
        """Return how many of the answers were new, once they are durable."""
        if self._answers_waiting + len(batch) > MOST_WAITING:
            raise HTTPException(
                429, "Answers are coming faster than the store takes them.", {"Retry-After": "1"}
            )
        loop = asyncio.get_running_loop()
        done: asyncio.Future[int] = loop.create_future()
        self._waiting.append((batch, done))
        self._answers_waiting += len(batch)
        if self._writing is None:
            self._writing = loop.create_task(self._write())
        return await done

    async def _write(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting:
            group, size = [], 0
            while self._waiting and size < _FULL_GROUP:
                group.append(self._waiting.popleft())
                size += len(group[-1][0])
            self._answers_waiting -= size
            results: list[int | ConflictError] | list[Exception]
            try:
                results = await loop.run_in_executor(
                    self._thread, self._tracker.record, [batch for batch, _ in group]
                )
            except Exception as error:
                results = [error] * len(group)
            for (_, done), result in zip(group, results, strict=True):
                if done.cancelled():
                    continue
                if isinstance(result, Exception):
                    done.set_exception(result)
                else:
                    done.set_result(result)
        self._writing = None

    def close(self) -> None:
        self._thread.shutdown()
