"""The joint model's effects, as a list."""

from dataclasses import dataclass

from knowtrace.kernels.terms import ABILITY, CONTEXT, DOWN, GUESS, ITEM, LAPSE, SLOPE, START, UP

# The precision of weights that many answers share, which need no real shrinking.
_WEAK = 0.1


@dataclass(frozen=True)
class Term:
    """Adds `weight[keys] * value` to a channel. Keys and value name signals of `kernels.context`."""

    name: str
    channel: int
    keys: tuple[str, ...] = ()
    value: str = "one"
    precision: float = _WEAK
    """Of the weights' Gaussian prior. If `tuned`, this is only where the choice starts from."""
    tuned: bool = False
    needs: tuple[str, ...] = ()
    """The parts of the model that must be switched on, and that the log must have, beside its keys."""
    centre: float = 0.0
    """What the weights are shrunk toward."""


def _shrunk(name: str, channel: int, keys: str, precision: float, *needs: str, value: str = "one") -> Term:
    return Term(name, channel, tuple(keys.split()), value, precision, True, needs)


TERMS = (
    Term("easiness", ITEM),
    _shrunk("skill", ITEM, "skill", 1),
    _shrunk("skill_set", ITEM, "skill_set", 4),
    _shrunk("item_group", ITEM, "item_group", 2),
    _shrunk("skill_group", ITEM, "skill item_group", 4),
    _shrunk("item", ITEM, "item", 2),
    _shrunk("skill_gap", CONTEXT, "skill_gap", 8, "context"),
    _shrunk("skill_pause", CONTEXT, "skill_pause", 8, "context", "time"),
    _shrunk("pause", CONTEXT, "pause", 8, "context", "time"),
    _shrunk("experience", CONTEXT, "experience", 16, "context"),
    _shrunk("skill_return", CONTEXT, "skill skill_gap", 16, "context"),
    _shrunk("skill_retry", CONTEXT, "skill retry previous_outcome", 24, "context"),
    _shrunk("recent_outcomes", CONTEXT, "recent_outcomes retry", 16, "context"),
    _shrunk("tries", CONTEXT, "tries last_try", 4, "context", "item"),
    _shrunk("item_gap", CONTEXT, "item_gap last_try", 4, "context", "item"),
    Term("item_record", CONTEXT, value="item_record", precision=1, needs=("context", "item")),
    _shrunk("item_retry", CONTEXT, "item retry", 6, "context"),
    _shrunk("item_last_try", CONTEXT, "item last_try", 6, "context"),
    _shrunk("item_after_outcomes", CONTEXT, "item recent_outcomes", 16, "context"),
    _shrunk("item_after_item", CONTEXT, "item previous_item previous_outcome", 6, "context"),
    _shrunk("item_after_other", CONTEXT, "item other_item other_outcome", 6, "context"),
    _shrunk("item_after_second", CONTEXT, "item second_item", 8, "context"),
    _shrunk("item_after_third", CONTEXT, "item third_item", 8, "context"),
    # A surprise in the rate of right answers is worth about four times as much in logits. Starting near that
    # keeps a small class's noise from saying that good answers elsewhere count against a learner.
    Term("ability_lifelong", ABILITY, value="ability_lifelong", precision=1, needs=("ability",), centre=2),
    Term("ability_slow", ABILITY, value="ability_slow", precision=1, needs=("ability",), centre=1),
    Term("ability_recent", ABILITY, value="ability_recent", precision=1, needs=("ability",)),
    Term("ability_latest", ABILITY, value="ability_latest", precision=1, needs=("ability",)),
    _shrunk("retry_ability", ABILITY, "retry", 0.5, "ability", "context", "item", value="ability_new"),
    _shrunk("retry_persistence", ABILITY, "retry", 0.5, "ability", "context", "item", value="ability_again"),
    _shrunk("skill_ability", ABILITY, "skill", 1, "ability", value="ability_slow"),
    _shrunk("item_ability", ABILITY, "item", 1, "ability", value="ability_slow"),
    # No slope is shared by many items: it would stretch the ladder, and so undo the shrinkage of other terms.
    _shrunk("item_slope", SLOPE, "item", 25, "discrimination"),
    Term("guess", GUESS, precision=1, needs=("guessing",)),
    _shrunk("item_guess", GUESS, "item", 2, "guessing"),
    Term("lapse", LAPSE, precision=0.5, needs=("forgets", "time")),
    _shrunk("skill_lapse", LAPSE, "skill", 2, "forgets", "time"),
    # Left free, a small class's ladder collapses onto one level, and then no run of answers can move anyone.
    Term("start", START, ("level",), precision=20),
    _shrunk("skill_start", START, "skill level", 1),
    Term("up", UP, ("level",), precision=4),
    _shrunk("skill_up", UP, "skill level", 1),
    Term("down", DOWN, ("level",), precision=4, needs=("forgets",)),
    _shrunk("skill_down", DOWN, "skill level", 1, "forgets"),
)

# Signals whose codes are another's ids.
ITEM_SIGNALS = ("item", "previous_item", "second_item", "third_item", "other_item")
_OPTIONAL_IDS = ("item", "item_group", "skill_set")


def covariate_signal(column: str) -> str:
    """A name that none of our own signals has."""
    return f"covariate:{column}"


def choose_terms(parts: set[str], categorical: list[str], numeric: list[str]) -> tuple[Term, ...]:
    """The terms that these parts allow, and one for each of the user's columns, sorted by channel."""
    terms = [
        term for term in TERMS if parts >= {*term.needs, *(key for key in term.keys if key in _OPTIONAL_IDS)}
    ]
    terms += [
        Term(name, CONTEXT, (name,), precision=4, tuned=True) for name in map(covariate_signal, categorical)
    ]
    terms += [Term(name, CONTEXT, value=name, precision=1) for name in map(covariate_signal, numeric)]
    return tuple(sorted(terms, key=lambda term: term.channel))
