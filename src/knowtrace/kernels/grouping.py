"""From rows in any order to one sequence per learner and skill."""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.jit import QUESTION, Codes, Floats, Offsets, Outcomes, kernel


class Tags(NamedTuple):
    """Row `r` has the skills `members[offsets[s]:offsets[s + 1]]`, where `s = sets[r] + 1`.

    Set 0 is for rows with no skill, and holds -1 alone.
    """

    sets: Codes
    offsets: Offsets
    members: Codes


@kernel
def sort_by_code(codes: Codes, offsets: Offsets, order: Codes) -> None:
    """Counting sort, which keeps ties in order. `offsets` comes as zeros, two more than there are codes."""
    for code in codes:
        offsets[code + 2] += 1
    for code in range(2, len(offsets)):
        offsets[code] += offsets[code - 1]
    for position in range(len(codes)):
        order[offsets[codes[position] + 1]] = position
        offsets[codes[position] + 1] += 1


@kernel
def is_chronological(rows: Codes, offsets: Offsets, ranks: Floats) -> bool:
    """Whether no learner's ranks ever go down."""
    for learner in range(len(offsets) - 1):
        for position in range(offsets[learner] + 1, offsets[learner + 1]):
            if ranks[rows[position]] < ranks[rows[position - 1]]:
                return False
    return True


@kernel
def count_steps(rows: Codes, tags: Tags) -> int:
    """How many (row, skill) pairs these rows make."""
    steps = 0
    for row in rows:
        steps += tags.offsets[tags.sets[row] + 2] - tags.offsets[tags.sets[row] + 1]
    return steps


class Grouped(NamedTuple):
    """Room for the result of `group_by_skill`."""

    rows: Codes
    outcomes: Outcomes
    offsets: Offsets
    learners: Codes
    skills: Codes


@kernel
def group_by_skill(
    rows: Codes, offsets: Offsets, tags: Tags, outcomes: Outcomes, closing: int, cursor: Offsets, out: Grouped
) -> int:
    """Deal each learner's rows into a sequence per skill, and return how many sequences that makes.

    With `closing` 1, each sequence ends with a question whose row is -1. `cursor` comes as zeros, one more
    than there are skills.
    """
    sequences = 0
    out.offsets[0] = 0
    for learner in range(len(offsets) - 1):
        first_sequence = sequences
        for position in range(offsets[learner], offsets[learner + 1]):
            skill_set = tags.sets[rows[position]] + 1
            for member in range(tags.offsets[skill_set], tags.offsets[skill_set + 1]):
                skill = tags.members[member]
                if cursor[skill + 1] == 0:
                    out.learners[sequences] = learner
                    out.skills[sequences] = skill
                    sequences += 1
                cursor[skill + 1] += 1
        for sequence in range(first_sequence, sequences):
            slot = out.skills[sequence] + 1
            end = out.offsets[sequence] + cursor[slot] + closing
            out.offsets[sequence + 1] = end
            cursor[slot] = out.offsets[sequence]
            out.rows[end - 1] = -1
            out.outcomes[end - 1] = QUESTION
        for position in range(offsets[learner], offsets[learner + 1]):
            row = rows[position]
            skill_set = tags.sets[row] + 1
            for member in range(tags.offsets[skill_set], tags.offsets[skill_set + 1]):
                slot = tags.members[member] + 1
                out.rows[cursor[slot]] = row
                # An answer with no skill is predicted, but is evidence about nothing.
                out.outcomes[cursor[slot]] = outcomes[row] if slot > 0 else np.int8(QUESTION)
                cursor[slot] += 1
        for sequence in range(first_sequence, sequences):
            cursor[out.skills[sequence] + 1] = 0
    return sequences
