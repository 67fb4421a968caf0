"""What requests and responses hold, and the limits on reading one."""

import asyncio
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from knowtrace.live import fields

LARGEST_BODY = 8 * 2**20
LARGEST_BATCH = 10_000
PATIENCE = 60
"""Seconds for a body to arrive."""

_Key = Annotated[str, Field(max_length=fields.LONGEST_KEY)] | int
_Name = Annotated[str, Field(max_length=fields.LONGEST_NAME)] | int


class Answer(BaseModel):
    """One answer by a learner."""

    # This only describes it. `fields` does the checking, as it does for Python's callers.
    model_config = ConfigDict(extra="forbid")

    learner: _Key
    skill: _Name | list[_Name] = Field(description="One skill, or several as a list or joined with ~~.")
    correct: bool | int | str = Field(description="true or 1, false or 0, or -1 for a study event.")
    item: _Name | None = None
    time: float | str | None = Field(None, description="ISO 8601, or seconds or milliseconds since 1970.")
    id: _Key | None = Field(None, description="Makes a repeat count once, and lets the answer be retracted.")
    item_group: _Name | None = None
    covariates: dict[str, float | str | bool | None] | None = None


class Receipt(BaseModel):
    accepted: int = Field(description="Answers that were new.")
    duplicates: int = Field(description="Answers that were recorded already, under the same id.")


class MasteryRow(BaseModel):
    model_config = ConfigDict(extra="allow")

    learner: str
    skill: str
    answers: int
    right: int
    mastery: float
    mastered: bool
    p_correct: float


class Problem(BaseModel):
    detail: str
    field: str | None = Field(None, description="The field or parameter at fault.")
    index: int | None = Field(None, description="Which answer of a list, from 0.")


def answers_schema() -> dict[str, Any]:
    """OpenAPI's `requestBody` for one answer or a list."""
    one = Answer.model_json_schema()
    example = {"learner": "ann", "skill": "fractions", "correct": True, "item": "q7", "id": "event-1"}
    schema = {"oneOf": [one, {"type": "array", "items": one, "maxItems": LARGEST_BATCH}]}
    return {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}


async def read_json(request: Request) -> Any:
    """A body, which is never held beyond the limit. The parser refuses nesting over 200 deep."""
    headers = request.headers
    # No page can send this type to another site without asking first.
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send JSON, with the header Content-Type: application/json.")
    _check_size(int(headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(PATIENCE):
            async for chunk in request.stream():
                body += chunk
                _check_size(len(body))
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not all arrive within {PATIENCE} seconds.") from None
    try:
        return from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False, cache_strings="keys")
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON: {error}.") from None


def _check_size(size: int) -> None:
    if size > LARGEST_BODY:
        raise HTTPException(
            413, f"The body may have {LARGEST_BODY // 2**20} MiB. Send fewer answers at a time."
        )
