"""The routes."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse, Response
from fastapi_offline import FastAPIOffline
from pydantic_core import to_json
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from knowtrace.errors import InputError
from knowtrace.live import recommending
from knowtrace.live.errors import ConflictError, FieldError, StoreError, UnknownAnswerError
from knowtrace.live.recommending import Recommendation
from knowtrace.live.service import bodies
from knowtrace.live.service.access import DOCS_FILES, Access, Guard
from knowtrace.live.service.bodies import MasteryRow, Problem, Receipt
from knowtrace.live.service.committer import Committer
from knowtrace.live.tracker import Tracker

_log = logging.getLogger("uvicorn.error")
_PROBLEMS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Problem, "description": "The request is at fault, and changed nothing."},
    503: {"model": Problem, "description": "The store failed. Try again later, with the same ids."},
}

Time = Annotated[str | None, Query(description="Now, for a model that forgets with time.")]


class _AnyText(PathConvertor):
    """An id may hold slashes, and even line breaks."""

    regex = r"[\s\S]+"


register_url_convertor("knowtrace_id", _AnyText())


def create_app(tracker: Tracker, access: Access | None = None) -> FastAPI:
    """The service as an ASGI application, which closes the tracker when it stops."""
    access, committer = access or Access(), Committer(tracker)
    reader = ThreadPoolExecutor(1, "knowtrace-reader")  # More would only queue for the tracker's lock.

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        committer.close()
        reader.shutdown()
        tracker.close()

    # With the docs' scripts served from here, they work offline, and no other site's code gets this origin.
    app: FastAPI = FastAPIOffline(
        title="knowtrace",
        summary="Record answers; ask what a learner has mastered, and what they should practise next.",
        version=version("knowtrace"),
        lifespan=lifespan,
        redirect_slashes=False,
        redoc_url=None,
        static_url=DOCS_FILES,
        responses=_PROBLEMS,
        swagger_ui_parameters={"validatorUrl": None},
    )
    own = len(app.router.routes)
    secured: dict[str, Any] = {"security": [{"token": []}]} if access.token else {}
    _add_answers(app.router, tracker, committer, secured)
    _add_learners(app.router, tracker, reader, secured)
    app.router.routes[:] = app.router.routes[own:] + app.router.routes[:own]  # Routes are tried in turn.
    for kind in (InputError, StoreError, RequestValidationError):
        app.add_exception_handler(kind, _problem)
    app.add_middleware(Guard, access=access)
    if access.origins:
        methods, headers = ["GET", "POST", "DELETE"], ["Authorization", "Content-Type"]
        app.add_middleware(CORSMiddleware, access.origins, methods, headers, allow_private_network=True)
    if access.token:
        app.openapi()["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return app


def _add_answers(router: APIRouter, tracker: Tracker, committer: Committer, secured: dict[str, Any]) -> None:
    @router.get("/health")
    async def health() -> dict[str, str]:
        """Whether the service is up. This does not touch the store."""
        return {"status": "ok"}

    @router.post(
        "/answers", response_model=Receipt, openapi_extra={"requestBody": bodies.answers_schema(), **secured}
    )
    async def record_answers(request: Request) -> Response:
        """Record one answer, or a list of them: all or none. The reply comes once they are durable."""
        given = await bodies.read_json(request)
        rows = given if isinstance(given, list) else [given]
        if len(rows) > bodies.LARGEST_BATCH:
            raise HTTPException(413, f"A batch may have {bodies.LARGEST_BATCH:,} answers, not {len(rows):,}.")
        accepted = await committer.commit(tracker.checked(rows))
        return Response(
            f'{{"accepted":{accepted},"duplicates":{len(rows) - accepted}}}', media_type="application/json"
        )

    @router.delete("/answers/{id:knowtrace_id}", openapi_extra=secured)
    def retract_answer(id: str) -> dict[str, int]:
        """Undo an answer, as if it had never been sent."""
        tracker.retract(id)
        return {"retracted": 1}

    @router.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")


def _add_learners(router: APIRouter, tracker: Tracker, reader: Executor, secured: dict[str, Any]) -> None:
    async def read(ask: Callable[[], Any]) -> Response:
        found = await asyncio.get_running_loop().run_in_executor(reader, ask)
        return Response(to_json(found), media_type="application/json")

    @router.get("/learners/{id:knowtrace_id}/mastery", response_model=list[MasteryRow], openapi_extra=secured)
    async def mastery(id: str, time: Time = None) -> Response:
        """A row for each skill that the learner has practised."""
        return await read(lambda: tracker.mastery_rows(id, time=time))

    @router.get("/learners/{id:knowtrace_id}/next", response_model=Recommendation, openapi_extra=secured)
    async def next_practice(
        id: str,
        skill: Annotated[
            list[str] | None, Query(description="Offer only these, and their prerequisites.")
        ] = None,
        target: Annotated[
            float, Query(ge=0, le=1, description="The chance of success to aim at.")
        ] = recommending.TARGET,
        candidates: Annotated[
            int, Query(ge=0, le=1000, description="Items for each skill.")
        ] = recommending.CANDIDATES,
        avoid_last: Annotated[
            int, Query(ge=0, le=1000, description="Answers whose items are left out.")
        ] = recommending.AVOID_LAST,
        limit: Annotated[int | None, Query(ge=1, le=10**6, description="Give only this many skills.")] = None,
        time: Time = None,
    ) -> Response:
        """The skills to practise, best first, each with its candidate items."""
        options: dict[str, Any] = {
            "target": target,
            "candidates": candidates,
            "avoid_last": avoid_last,
            "limit": limit,
        }
        return await read(partial(tracker.recommend, id, skills=skill, time=time, **options))

    @router.get(
        "/learners/{id:knowtrace_id}/p_correct", response_model=dict[str, float], openapi_extra=secured
    )
    async def p_correct(
        id: str,
        skill: Annotated[list[str], Query()],
        item: str | None = None,
        item_group: str | None = None,
        covariates: Annotated[str | None, Query(description="A JSON object.")] = None,
        time: Time = None,
    ) -> Response:
        """The chance that the learner's next answer would be right."""
        try:
            given = None if covariates is None else json.loads(covariates)
        except (ValueError, RecursionError):
            raise FieldError("covariates", "is not JSON") from None
        ask = partial(tracker.p_correct, id, skill, item, time=time, item_group=item_group, covariates=given)
        return await read(lambda: {"p_correct": ask()})

    @router.delete("/learners/{id:knowtrace_id}", openapi_extra=secured)
    def erase_learner(id: str) -> dict[str, int]:
        """Remove a learner and all their answers, for good. Replies with how many there were."""
        return {"erased": tracker.erase(id)}


async def _problem(request: Request, error: Exception) -> Response:
    problem: dict[str, Any] = {"detail": str(error)}
    status = 422
    if isinstance(error, StoreError):
        _log.error("%s", error)  # It names a path or a host, which is for whoever runs the service.
        problem["detail"] = (
            "The store failed, perhaps because its disk is full. Try again later, with the same ids."
        )
        return JSONResponse(problem, 503, {"Retry-After": "5"})
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        problem = {"detail": f"{first['loc'][1]}: {first['msg']}.", "field": first["loc"][1]}
    elif isinstance(error, FieldError):
        status = 409 if isinstance(error, ConflictError) else 422
        problem |= {"field": error.field, **({"index": error.position} if request.method == "POST" else {})}
    elif isinstance(error, UnknownAnswerError):
        status, problem["field"] = 404, "id"
    return JSONResponse(problem, status)
