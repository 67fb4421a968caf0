"""The demo's made-up class. Its answers come from none of our models, as a real class's would not."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

LEARNERS = 28
WRONG_KEY = "15% of 80"

# In the order taught: how hard each skill is, in logits, and its questions from easy to hard.
_SYLLABUS = {
    "negative numbers": (-0.7, "3 − 5; −2 + 6; −4 − 3; 5 × −2; −12 ÷ 4; 2 − (−7); −3 × −6; −8 − (−5)"),
    "decimals": (-0.4, "0.3 + 0.4; 1.5 − 0.2; 0.7 + 0.6; 2.4 × 10; 3 − 0.25; 0.5 × 8; 0.2 × 0.3; 1.2 ÷ 0.4"),
    "adding fractions": (
        0.9,
        "1/5 + 2/5; 3/8 + 1/8; 1/2 + 1/4; 1/3 + 1/6; 1/2 + 1/3; 2/3 + 1/4; 3/4 + 5/6; 5/8 + 7/12",
    ),
    "percentages": (
        0.0,
        f"50% of 18; 10% of 70; 25% of 60; 30% of 90; 75% of 44; {WRONG_KEY}; 120% of 35; 12.5% of 64",
    ),
    "solving equations": (
        0.6,
        "x + 4 = 9; 3x = 21; x − 7 = 2; x/4 = 3; 2x + 1 = 11; 5 − x = 8; 3(x − 2) = 12; 4x + 3 = x + 18",
    ),
    "ratios": (
        0.1,
        "2:4 = 1:?; 1:3 = 4:?; 6:9 = 2:?; 10:4 = 5:?; 3:5 = ?:20; 8:6 = ?:9; 4:10 = 6:?; 9:12 = ?:20",
    ),
}
_FIRST_DAY = datetime(2025, 9, 8, 9)


def demo_class(seed: int) -> pl.DataFrame:
    """Six weeks of practice, a skill a week. The last has only just begun, and one key is wrong."""
    random = np.random.default_rng(seed)
    rows = []
    for learner, ability in enumerate(random.normal(0, 0.9, LEARNERS), 1):
        for week, (skill, (hardness, listed)) in enumerate(_SYLLABUS.items()):
            questions = listed.split("; ")
            just_begun = week == len(_SYLLABUS) - 1
            count = random.choice([0, 1, 2, 6, 8, 9]) if just_begun else random.integers(12, 17)
            level = ability - hardness + random.normal(0.25, 0.6)
            gain = random.gamma(4, 0.055) * np.exp(0.4 * ability)
            order = np.concatenate([random.permutation(len(questions)) for _ in range(2)])[:count]
            for attempt, question in enumerate(order):
                difficulty = 2 * question / (len(questions) - 1) - 1
                right = random.logistic() < 1.2 * (level + gain * attempt - difficulty)
                time = _FIRST_DAY + timedelta(weeks=week, days=attempt // 4, minutes=3 * attempt)
                marked = int(right != (questions[question] == WRONG_KEY))
                rows.append((f"Learner {learner:02}", skill, questions[question], marked, time))
    return pl.DataFrame(rows, ["learner", "skill", "item", "correct", "time"], orient="row")
