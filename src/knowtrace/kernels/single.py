"""The filter's step for one answer at a time. Few and plain arguments keep the call from Python short."""

from collections.abc import Callable
from typing import Any

import numba

from knowtrace.kernels import chain
from knowtrace.kernels.chain import Bars, Chain, Ladder
from knowtrace.kernels.jit import Floats, brief_kernel, inlined


def specialised(function: Any, *example: Any) -> Callable[..., tuple[float, float]]:
    """A kernel's code for arguments of exactly these types, called without numba working them out each time.

    That would take several times as long as the step. Arrays must match the example in dtype and layout.
    """
    return function.compile(tuple(map(numba.typeof, example))) if hasattr(function, "compile") else function  # type: ignore[no-any-return]


@inlined
def one_step(
    ladder: Ladder,
    state: Floats,
    right: Floats,
    moves: Floats,
    outcome: int,
    lapse: float,
    bars: Bars,
    scratch: Floats,
) -> tuple[float, ...]:
    """`chain.take_step` on a chain of one step, which tuples stand in for so that nothing is allocated."""
    only = Chain(ladder, (0, 1), (outcome,), (state,), (0,), (right,), (0,), (moves,), (0,), (lapse,))  # type: ignore[arg-type]
    return chain.take_step(only, bars, 0, state, scratch)


@inlined
def tabular_step(
    state: Floats, right: Floats, moves: Floats, bar: float, outcome: int, shape: Floats
) -> tuple[float, ...]:
    """`shape` holds the chain's reach and whether it is capped, and then scratch for each level."""
    ladder = Ladder(right, right[: int(shape[0]) + 1])
    bars = Bars((bar,), (bar,), shape[1] > 0)  # type: ignore[arg-type]
    return one_step(ladder, state, right, moves, outcome, 0.0, bars, shape[2:])


@brief_kernel
def step(
    state: Floats, right: Floats, moves: Floats, bar: float, outcome: int, shape: Floats
) -> tuple[float, float]:
    """Carry `state` through an answer or a question. Returns `p_correct`, and the mastery after."""
    result = tabular_step(state, right, moves, bar, outcome, shape)
    return result[0], result[3]


@brief_kernel
def blend(mean: float, count: int, chance: float) -> float:
    return chain.blend(mean, count, chance)
