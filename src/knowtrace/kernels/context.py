"""What the joint model knows of an attempt from the learner's earlier ones, and the state that holds it.

`read_*` give an attempt's signals from the state, and `remember_*` take its outcome into the state. Batch
and live use both go through them. A new state is all zeros.
"""

from typing import NamedTuple

import numpy as np

from knowtrace.kernels.grouping import Grouped, Tags
from knowtrace.kernels.jit import Codes, Floats, Offsets, Outcomes, inlined, kernel
from knowtrace.outcomes import QUESTION, RIGHT, WRONG

# Signals that are codes, with -1 for none. Users' categorical columns follow them.
CODES = (
    *("skill", "level", "skill_set", "item_group", "item"),
    *("retry", "tries", "last_try", "recent_outcomes", "previous_outcome"),
    *("previous_item", "second_item", "third_item", "other_item", "other_outcome"),
    *("skill_gap", "skill_pause", "item_gap", "pause", "experience"),
)
SKILL, LEVEL, SKILL_SET, ITEM_GROUP, ITEM = range(5)
RETRY, TRIES, LAST_TRY, RECENT_OUTCOMES, PREVIOUS_OUTCOME = range(5, 10)
PREVIOUS_ITEM, SECOND_ITEM, THIRD_ITEM, OTHER_ITEM, OTHER_OUTCOME = range(10, 15)
SKILL_GAP, SKILL_PAUSE, ITEM_GAP, PAUSE, EXPERIENCE = range(15, 20)
OWN_CODES = len(CODES)
# Every code that is not an id is below this.
SMALL_CODES = 32

# Signals that are numbers. Users' numeric columns follow them.
VALUES = (
    *("one", "item_record", "idleness"),
    *("ability_lifelong", "ability_slow", "ability_recent", "ability_latest", "ability_new", "ability_again"),
)
ONE, ITEM_RECORD, IDLENESS, ABILITIES = range(4)
OWN_VALUES = len(VALUES)

# Ability is running means of (answer - expected), which decay at these rates. The last two
# see only first tries at an item, and only further tries.
_DECAYS = (1.0, 0.97, 0.85, 0.4, 0.98, 0.98)
_NEW, _AGAIN = 4, 5
_DAMPING = 3.0  # Added to each mean's denominator, so that a few answers say little.
_ITEM_DECAY = 0.7
_RATE_WEIGHT = 8.0  # How many answers a skill's rate is worth in an item's expected rate.
_HOUR = 3600.0

# A learner's state. Ids are stored plus 1, and outcomes as 1 for wrong and 2 for right, so that 0 is none.
_SUMS, _WEIGHTS, _ITEMS, _OUTCOMES = 0, 6, 12, 15
_ANSWERS, _TIMED, _TIME, SLOT, _RUN, _OTHER_ITEM, _OTHER_OUTCOME, _FIRST_OUTCOME = range(18, 26)
LEARNER_STATE = 26
# A learner's state on a skill.
_SEEN, _SEEN_AT, _SKILL_TIMED, _SKILL_TIME, STANDING = range(5)
SKILL_STATE = 5
# A learner's state on an item. The last two are their share of its training rate, and 0 outside a fit.
_TRIES, _TRIED_AT, _LAST_TRY, _ITEM_SUM, _ITEM_WEIGHT, _OWN_RIGHTS, _OWN_ANSWERS = range(7)
ITEM_STATE = 7


class Rates(NamedTuple):
    """Frozen success rates from the training rows. The last row of each is for unknown ids."""

    skills: Floats  # (skills + 1)
    items: Floats  # (items + 1, 2): right answers, and all answers
    groups: Codes  # (items + 1): each item's usual group
    lasting: Floats  # how much each running mean adds to lasting ability


@inlined
def _doublings(amount: float) -> int:
    """0 below 1, 1 below 2, 2 below 4, and so on."""
    doublings = 0
    while amount >= 1.0 and doublings < SMALL_CODES - 2:
        amount *= 0.5
        doublings += 1
    return doublings


@inlined
def _pause(timed: float, then: float, now: float) -> int:
    return _doublings(now - then) if timed and not np.isnan(now) else -1


@inlined
def read_attempt(
    rates: Rates, learner: Floats, tried: Floats, slot: int, time: float, codes: Codes, values: Floats
) -> None:
    """Fill the signals that do not depend on the skill. `codes` comes with `ITEM` and `ITEM_GROUP`.

    `slot` tells this learner's items apart, known to the model or not, and is -1 for no item. `tried` is the
    learner's state on the item. `time` is in seconds, or NaN.
    """
    if codes[ITEM_GROUP] < 0:
        codes[ITEM_GROUP] = rates.groups[codes[ITEM]]
    again = slot >= 0 and learner[SLOT] == slot + 1
    codes[RETRY] = min(int(learner[_RUN]), 6) if again else 0
    codes[TRIES] = min(_doublings(tried[_TRIES]), 6)
    codes[LAST_TRY] = int(tried[_LAST_TRY])
    codes[ITEM_GAP] = 1 + _doublings(learner[_ANSWERS] - tried[_TRIED_AT]) if tried[_TRIES] else 0
    codes[PREVIOUS_OUTCOME] = int(learner[_OUTCOMES])
    codes[RECENT_OUTCOMES] = int(learner[_OUTCOMES] + 3 * learner[_OUTCOMES + 1] + 9 * learner[_OUTCOMES + 2])
    for back in range(3):
        codes[PREVIOUS_ITEM + back] = int(learner[_ITEMS + back]) - 1
    codes[OTHER_ITEM] = int(learner[_OTHER_ITEM] if again else learner[_ITEMS]) - 1
    codes[OTHER_OUTCOME] = int(learner[_OTHER_OUTCOME] if again else learner[_FIRST_OUTCOME])
    codes[PAUSE] = _pause(learner[_TIMED], learner[_TIME], time)
    values[ONE] = 1.0
    codes[EXPERIENCE] = _doublings(learner[_ANSWERS])
    for mean in range(len(_DECAYS)):
        values[ABILITIES + mean] = learner[_SUMS + mean] / (learner[_WEIGHTS + mean] + _DAMPING)
    values[ITEM_RECORD] = tried[_ITEM_SUM] / (tried[_ITEM_WEIGHT] + 1.0)


@inlined
def read_skill(learner: Floats, practised: Floats, time: float, codes: Codes, values: Floats) -> None:
    """Fill the signals of one of the attempt's skills. `practised` is the learner's state on it."""
    codes[SKILL_GAP] = 1 + _doublings(learner[_ANSWERS] - practised[_SEEN_AT]) if practised[_SEEN] else 0
    codes[SKILL_PAUSE] = _pause(practised[_SKILL_TIMED], practised[_SKILL_TIME], time)
    idle = time - practised[_SKILL_TIME]
    values[IDLENESS] = np.log1p(idle / _HOUR) if practised[_SKILL_TIMED] and idle > 0.0 else 0.0


@inlined
def remember_attempt(
    rates: Rates,
    learner: Floats,
    tried: Floats,
    slot: int,
    item: int,
    skill_rate: float,
    outcome: int,
    time: float,
) -> None:
    """Take in an answer or a study event. `skill_rate` is the mean of `rates.skills` over its skills."""
    if not np.isnan(time):
        learner[_TIMED], learner[_TIME] = 1.0, time
    if outcome not in (RIGHT, WRONG):
        return
    rights, answers = rates.items[item, 0] - tried[_OWN_RIGHTS], rates.items[item, 1] - tried[_OWN_ANSWERS]
    surprise = outcome - (rights + _RATE_WEIGHT * skill_rate) / (answers + _RATE_WEIGHT)
    for mean in range(len(_DECAYS)):
        if mean != (_NEW if tried[_TRIES] else _AGAIN):
            learner[_SUMS + mean] = learner[_SUMS + mean] * _DECAYS[mean] + surprise
            learner[_WEIGHTS + mean] = learner[_WEIGHTS + mean] * _DECAYS[mean] + 1.0
    if slot < 0 or learner[SLOT] != slot + 1:
        learner[_OTHER_ITEM], learner[_OTHER_OUTCOME] = learner[_ITEMS], learner[_FIRST_OUTCOME]
        learner[SLOT], learner[_RUN], learner[_FIRST_OUTCOME] = slot + 1, 0.0, outcome + 1
    learner[_RUN] += 1.0
    learner[_ANSWERS] += 1.0
    for back in (2, 1):
        learner[_ITEMS + back] = learner[_ITEMS + back - 1]
        learner[_OUTCOMES + back] = learner[_OUTCOMES + back - 1]
    learner[_ITEMS], learner[_OUTCOMES] = item + 1, outcome + 1
    if slot >= 0:
        tried[_TRIES] += 1.0
        tried[_TRIED_AT], tried[_LAST_TRY] = learner[_ANSWERS], outcome + 1
        tried[_ITEM_SUM] = tried[_ITEM_SUM] * _ITEM_DECAY + surprise
        tried[_ITEM_WEIGHT] = tried[_ITEM_WEIGHT] * _ITEM_DECAY + 1.0


@inlined
def remember_skill(rates: Rates, learner: Floats, practised: Floats, outcome: int, time: float) -> None:
    """After `remember_attempt`, for each of its skills. `STANDING` keeps lasting ability as it is now."""
    practised[_SEEN], practised[_SEEN_AT] = 1.0, learner[_ANSWERS]
    if not np.isnan(time):
        practised[_SKILL_TIMED], practised[_SKILL_TIME] = 1.0, time
    if outcome in (RIGHT, WRONG):
        practised[STANDING] = 0.0
        for mean in range(len(_DECAYS)):
            practised[STANDING] += (
                rates.lasting[mean] * learner[_SUMS + mean] / (learner[_WEIGHTS + mean] + _DAMPING)
            )


class Attempts(NamedTuple):
    """A log's rows, with ids as the model's codes. An array that the log has no column for is empty."""

    tags: Tags
    outcomes: Outcomes
    skills: Codes  # (the log's skills + 1)
    skill_sets: Codes  # (the log's skill sets + 1)
    slots: Codes  # (rows): the log's own item codes
    items: Codes  # (the log's items + 1)
    groups: Codes  # (rows)
    times: Floats  # (rows)
    categories: Codes  # (users' columns, rows)
    numbers: Floats  # (users' columns, rows)


class States(NamedTuple):
    """A shard's running states, as zeros to begin with."""

    learners: Floats  # (learners, LEARNER_STATE)
    skills: Floats  # (sequences, SKILL_STATE)
    items: Floats  # (up to rows + 1, ITEM_STATE): row 0 stays empty
    item_owners: Codes  # as `items`: the learner, counted within the shard, and the slot


class Signals(NamedTuple):
    """A row for each step."""

    codes: Codes
    values: Floats
    standings: Floats  # (2, steps): lasting ability as the skill has it, before and after the step


@inlined
def _read_step(
    attempts: Attempts,
    rates: Rates,
    learner: Floats,
    tried: Floats,
    practised: Floats,
    row: int,
    skill: int,
    codes: Codes,
    values: Floats,
) -> None:
    """A row of -1 is a closing question, which has a skill and nothing else."""
    slot = attempts.slots[row] if row >= 0 and len(attempts.slots) else -1
    time = attempts.times[row] if row >= 0 and len(attempts.times) else np.nan
    codes[SKILL], codes[LEVEL], codes[ITEM] = attempts.skills[skill], -1, attempts.items[slot]
    codes[SKILL_SET] = attempts.skill_sets[attempts.tags.sets[row]] if row >= 0 else -1
    codes[ITEM_GROUP] = attempts.groups[row] if row >= 0 and len(attempts.groups) else -1
    for column in range(len(attempts.categories)):
        codes[OWN_CODES + column] = attempts.categories[column, row] if row >= 0 else -1
    for column in range(len(attempts.numbers)):
        values[OWN_VALUES + column] = attempts.numbers[column, row] if row >= 0 else 0.0
    read_attempt(rates, learner, tried, slot, time, codes, values)
    read_skill(learner, practised, time, codes, values)


@kernel
def walk(
    attempts: Attempts,
    rates: Rates,
    rows: Codes,
    offsets: Offsets,
    steps: Grouped,
    trained_on: bool,
    places: Offsets,
    homes: Codes,
    states: States,
    out: Signals,
) -> int:
    """Go through each learner's `rows` in order, and return how many item states that made, plus 1.

    `steps.learners` count from the shard's first. `places` is scratch, (the log's skills + 1, 2), and `homes`
    comes as a zero for each of the log's items.

    If the rates were `trained_on` these rows, each learner's answers are left out of the rates that they are
    measured against. Otherwise a first try's surprise would give away how the retries went.
    """
    tags, made, end = attempts.tags, 1, 0
    for owner in range(len(offsets) - 1):
        learner, first, earlier_made = states.learners[owner], end, made
        while end < len(steps.skills) and steps.learners[end] == owner:
            places[steps.skills[end], 0], places[steps.skills[end], 1] = end, steps.offsets[end]
            end += 1
        for row in rows[offsets[owner] : offsets[owner + 1]] if len(attempts.slots) else rows[:0]:
            slot, outcome = attempts.slots[row], attempts.outcomes[row]
            if slot >= 0 and tags.sets[row] >= 0 and outcome in (RIGHT, WRONG):
                if homes[slot] < earlier_made:
                    homes[slot], states.item_owners[made, 0], states.item_owners[made, 1] = made, owner, slot
                    made += 1
                states.items[homes[slot], _OWN_RIGHTS] += trained_on * outcome
                states.items[homes[slot], _OWN_ANSWERS] += trained_on
        for position in range(offsets[owner], offsets[owner + 1]):
            row = rows[position]
            slot = attempts.slots[row] if len(attempts.slots) else -1
            time = attempts.times[row] if len(attempts.times) else np.nan
            members = tags.members[tags.offsets[tags.sets[row] + 1] : tags.offsets[tags.sets[row] + 2]]
            outcome = attempts.outcomes[row] if members[0] >= 0 else QUESTION
            tried = states.items[homes[slot] if slot >= 0 and homes[slot] >= earlier_made else 0]
            rate = 0.0
            for skill in members:
                practised, step = states.skills[places[skill, 0]], places[skill, 1]
                _read_step(
                    attempts, rates, learner, tried, practised, row, skill, out.codes[step], out.values[step]
                )
                out.standings[0, step] = practised[STANDING]
                rate += rates.skills[attempts.skills[skill]] / len(members)
            if outcome != QUESTION:
                remember_attempt(rates, learner, tried, slot, attempts.items[slot], rate, outcome, time)
            for skill in members:
                practised = states.skills[places[skill, 0]]
                if outcome != QUESTION:
                    remember_skill(rates, learner, practised, outcome, time)
                out.standings[1, places[skill, 1]] = practised[STANDING]
                places[skill, 1] += 1
        for sequence in range(first, end):
            skill, practised, step = (
                steps.skills[sequence],
                states.skills[sequence],
                steps.offsets[sequence + 1] - 1,
            )
            if steps.rows[step] < 0:
                _read_step(
                    attempts,
                    rates,
                    learner,
                    states.items[0],
                    practised,
                    -1,
                    skill,
                    out.codes[step],
                    out.values[step],
                )
                out.standings[0, step] = out.standings[1, step] = practised[STANDING]
    return made
