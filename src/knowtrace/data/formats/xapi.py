"""xAPI statements as rows, after part two of the specification (1.0.3)."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from knowtrace.data.places import Places
from knowtrace.errors import InputError

LEFT_OUT = "left out"
"""The column that says why a statement is no answer."""

_VOIDED = "http://adlnet.gov/expapi/verbs/voided"
_SKILL_TYPES = ("competency", "objective", "skill")


def is_statement(record: Any) -> bool:
    return isinstance(record, dict) and "actor" in record and isinstance(record.get("verb"), dict)


def answers(statements: Iterable[tuple[int, Any]], places: Places) -> Iterator[tuple[int, dict[str, Any]]]:
    """A row for each statement. All are read first, because a later one can void an earlier."""
    rows: list[tuple[int, dict[str, Any]]] = []
    voided: set[str] = set()
    for number, statement in statements:
        try:
            verb = _text(statement, "verb", "id")
            if not verb:
                raise ValueError("it has no verb")
            if verb == _VOIDED:
                voided.add(_text(statement, "object", "id").lower())
            answered = _last_word(verb) in ("answered", "evaluated")
            rows.append(
                (number, _answer(statement) if answered else {LEFT_OUT: "another verb than answered"})
            )
        except ValueError as error:
            raise InputError(
                f"{places.source}, {places.unit} {number} is no valid xAPI statement: {error}."
            ) from error
    homes, parents = defaultdict(set), set()
    for _, row in rows:
        if row.get("id") in voided:
            row[LEFT_OUT] = "voided"
        if LEFT_OUT not in row:
            homes[row["learner"]].add(row["home"])
            parents |= {(row["home"], row["learner"], parent) for parent in row["parents"] - {row["item"]}}
    for number, row in rows:
        home, _ = row.pop("home", None), row.pop("parents", None)
        if LEFT_OUT not in row and (home, row["learner"], row["item"]) in parents:
            row[LEFT_OUT] = "the total of sub-questions that are counted"
        if LEFT_OUT not in row and len(homes[row["learner"]]) > 1:  # One account name on two systems.
            row["learner"] = f"{row['learner']} ({home})"
        yield number, {"learner": None, "correct": None, LEFT_OUT: None} | row


def _answer(statement: dict[str, Any]) -> dict[str, Any]:
    if _text(statement, "actor", "objectType") == "Group":
        return {LEFT_OUT: "answered by a group"}
    home = _text(statement, "actor", "account", "homePage")
    learner = (
        _text(statement, "actor", "mbox").lower().removeprefix("mailto:")
        or _text(statement, "actor", "mbox_sha1sum")
        or _text(statement, "actor", "openid")
        or _text(statement, "actor", "account", "name")
    )
    if not learner:
        raise ValueError("its actor has no mbox, mbox_sha1sum, openid or account name")
    if (score := _score(statement)) is None:
        return {LEFT_OUT: "no success or score"}
    related = (
        one for kind in ("category", "grouping", "parent", "other") for one in _context(statement, kind)
    )
    skills = [_name(one) for one in related if _last_word(_text(one, "definition", "type")) in _SKILL_TYPES]
    return {
        "learner": learner,
        "skill": skills or None,
        "correct": score,
        "item": _text(statement, "object", "id") or None,
        "id": _text(statement, "id").lower() or None,
        "time": _text(statement, "timestamp") or _text(statement, "stored") or None,
        "home": home,
        "parents": {_text(parent, "id") for parent in _context(statement, "parent")},
    }


def _score(statement: dict[str, Any]) -> str | None:
    """Success if it is stated, or else the score as a share of full marks."""
    success = _at(statement, "result", "success")
    if success is not None:
        return str(success)
    scaled, raw, least, most = (
        _text(statement, "result", "score", n) for n in ("scaled", "raw", "min", "max")
    )
    if scaled:
        return str(max(float(scaled), 0))  # The scale goes down to -1, which is not our study event.
    if raw and most and (span := float(most) - float(least or 0)) > 0:
        return str(max((float(raw) - float(least or 0)) / span, 0))
    return str(max(float(raw), 0)) if raw else None


def _context(statement: dict[str, Any], kind: str) -> list[Any]:
    activities = _at(statement, "context", "contextActivities", kind) or []
    return activities if isinstance(activities, list) else [activities]


def _name(activity: Any) -> str:
    names = _at(activity, "definition", "name")
    languages = (
        sorted(names, key=lambda tag: (not tag.startswith("en"), tag)) if isinstance(names, dict) else []
    )
    return (_text(names, languages[0]) if languages else "") or _text(activity, "id")


def _last_word(iri: str) -> str:
    return iri.rstrip("/").replace("#", "/").rpartition("/")[2].lower()


def _at(value: Any, *path: str) -> Any:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _text(value: Any, *path: str) -> str:
    found = _at(value, *path)
    return found.strip() if isinstance(found, str) else ""
