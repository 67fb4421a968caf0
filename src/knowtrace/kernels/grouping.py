"""From rows in any order to one sequence per learner and skill."""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.jit import Codes, Flags, Floats, Offsets, Outcomes, kernel
from knowtrace.outcomes import QUESTION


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
def find_disorder(learners: Codes, ranks: Floats, latest: Floats, disordered: Flags) -> None:
    """Mark the learners whose ranks ever go down. `latest` comes as minus infinity for each."""
    for row in range(len(learners)):
        if ranks[row] < latest[learners[row]]:
            disordered[learners[row]] = True
        latest[learners[row]] = ranks[row]


@kernel
def count_steps(rows: Codes, tags: Tags) -> int:
    """How many (row, skill) pairs these rows make."""
    steps = 0
    for row in rows:
        steps += tags.offsets[tags.sets[row] + 2] - tags.offsets[tags.sets[row] + 1]
    return steps


class Listed(NamedTuple):
    """Steps, learner by learner."""

    rows: Codes
    outcomes: Outcomes
    offsets: Offsets  # (learners + 1)
    skills: Codes


@kernel
def list_steps(rows: Codes, offsets: Offsets, tags: Tags, outcomes: Outcomes, out: Listed) -> None:
    """A step per row and skill. A learner's rows may lie far apart, so each is fetched here, just once."""
    step = out.offsets[0] = 0
    for learner in range(len(offsets) - 1):
        for position in range(offsets[learner], offsets[learner + 1]):
            row = rows[position]
            skill_set = tags.sets[row] + 1
            # An answer with no skill is predicted, but is evidence about nothing.
            outcome = outcomes[row] if skill_set > 0 else np.int8(QUESTION)
            member = tags.offsets[skill_set]
            while True:
                out.rows[step], out.outcomes[step], out.skills[step] = row, outcome, tags.members[member]
                step, member = step + 1, member + 1
                if member == tags.offsets[skill_set + 1]:
                    break
        out.offsets[learner + 1] = step


class Grouped(NamedTuple):
    """Room for the result of `group_by_skill`."""

    rows: Codes
    outcomes: Outcomes
    offsets: Offsets
    learners: Codes
    skills: Codes


@kernel
def group_by_skill(steps: Listed, closing: int, cursor: Offsets, out: Grouped) -> int:
    """Deal each learner's steps into a sequence per skill, and return how many sequences that makes.

    With `closing` 1, each sequence ends with a question whose row is -1. `cursor` comes as zeros, one more
    than there are skills.
    """
    sequences = 0
    out.offsets[0] = 0
    for learner in range(len(steps.offsets) - 1):
        first_sequence = sequences
        for step in range(steps.offsets[learner], steps.offsets[learner + 1]):
            skill = steps.skills[step]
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
        for step in range(steps.offsets[learner], steps.offsets[learner + 1]):
            slot = steps.skills[step] + 1
            place = cursor[slot]
            out.rows[place], out.outcomes[place] = steps.rows[step], steps.outcomes[step]
            cursor[slot] = place + 1
        for sequence in range(first_sequence, sequences):
            cursor[out.skills[sequence] + 1] = 0
    return sequences
