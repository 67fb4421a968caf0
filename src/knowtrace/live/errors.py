"""What a tracker raises, in kinds that the service turns into statuses."""

from knowtrace.errors import InputError


class FieldError(InputError):
    """One field of an answer or a question cannot be used."""

    position = 0
    """Which answer of its batch."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field, self.problem = field, problem

    def __str__(self) -> str:
        return f"{self.field} {self.problem}."


class ConflictError(FieldError):
    """An id is taken by an answer with other content."""


class UnknownAnswerError(InputError):
    """No answer has this id."""


class StoreError(OSError):
    """The database failed: its disk is full, say, or its server is away. The call may be repeated."""
