"""Findings as sentences. Names go in through `Markup.format`, which escapes them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import polars as pl
from markupsafe import Markup

from knowtrace.report.markup import percent
from knowtrace.report.standing import Standing
from knowtrace.report.trust import Trust
from knowtrace.wording import counted

_HARD_SHARE = 0.2

# How `doubtful` begins each reason, and the same for a teacher.
_DOUBTS = {
    "thin": "there are too few answers or learners",
    "uninformative": "the answers are all alike",
    "reversed": "answers get worse with practice",
    "learn is not identified": "nobody answered twice",
}


def in_a_row(parts: Iterable[str], total: int = 0) -> Markup:
    """Such as "a, b and c", or "a, b and 7 more" if there are `total` in all."""
    shown = list(parts)
    if total > len(shown):
        shown.append(f"{total - len(shown):,} more")
    return Markup(" and ").join(filter(None, [Markup(", ").join(shown[:-1]), *shown[-1:]]))


def _names(labels: pl.Series, most: int = 3, total: int = 0) -> Markup:
    return in_a_row((Markup("<b><bdi>{}</bdi></b>").format(label) for label in labels.head(most)), total)


def who_needs_help(standing: Standing) -> Markup:
    learners, several = standing.learners, standing.skills.height > 1
    needy = learners.filter(pl.col("help") > 0)
    if not learners["judged"].sum():
        lowest = learners.filter(pl.col("right") < pl.col("answers")).sort(
            pl.col("right") / pl.col("answers"), "alphabetical"
        )
        text = Markup("<b>It is too early to say who has mastered what:</b> nobody has {} on any one skill.")
        scores = Markup(" The lowest scores belong to {}.").format(_names(lowest["label"]))
        return text.format(counted(standing.min_answers, "answer")) + (
            scores if lowest.height and learners.height > 1 else ""
        )
    if needy.is_empty():
        untold = " Some have too few answers to tell." if learners["few"].sum() else ""
        return Markup("<b>Nobody stands out as needing help.</b>{}").format(untold)
    return Markup("<b>{:,} of {} {} help</b>{}{} {}.").format(
        needy.height,
        counted(learners.height, "learner"),
        "needs" if needy.height == 1 else "need",
        " with at least one skill" if several else "",
        ", most of all" if needy.height > 3 else ":",
        _names(needy["label"]),
    )


def _whole_quiz(standing: Standing, items: pl.DataFrame | None) -> Markup:
    quiz = standing.skills.row(0, named=True)
    text = Markup("In all, {} of the answers were right").format(percent(quiz["right"] / quiz["answers"]))
    if mastered := quiz["mastered"]:
        text += f", and {counted(mastered, 'learner')} showed mastery"
    if items is None or standing.learners.height == 1:
        return text + "."
    hardest = items.filter(pl.col("learners") * 2 >= quiz["practised"], pl.col("right") < 1)
    named = [
        Markup("<b><bdi>{}</bdi></b> ({} right)").format(label, percent(right))
        for label, right in hardest.sort("right", "item").head(2).select("label", "right").rows()
    ]
    return text + (Markup(". The class finds {} hardest.").format(in_a_row(named)) if named else ".")


def out_of_reach(standing: Standing) -> str | None:
    """Why nobody has mastered anything, where even a perfect score could not show it."""
    perfect = standing.cells.filter(pl.col("right") == pl.col("answers"), status="working")
    if perfect.is_empty() or standing.cells["mastered"].any():
        return None
    return (
        "Nobody counts as having mastered anything, because so few answers cannot make that certain. "
        f"Getting them all right gives a mastery of {percent(max(perfect['mastery']))} at most."
    )


def hard_skills(standing: Standing, items: pl.DataFrame | None) -> Markup | None:
    if standing.skills.height == 1:
        return _whole_quiz(standing, items)
    skills = standing.skills.filter(pl.col("judged") > 0)
    if skills.is_empty():
        return None
    hard = skills.head(3).filter(pl.col("help") >= _HARD_SHARE * pl.col("judged"), pl.col("help") > 1)
    if hard.is_empty():
        return Markup("No skill is hard for much of the class.")
    first = hard.row(0, named=True)
    return Markup(
        "The class finds {} hardest. "
        "Of the {:,} learners with enough answers on <bdi>{}</bdi>, {:,} need help."
    ).format(_names(hard["label"]), first["judged"], first["label"], first["help"])


def wrong_keys(items: pl.DataFrame) -> Markup | None:
    if not (count := len(labels := items.filter(oddity="key")["label"])):
        return None
    return Markup(
        "Check the answer key for {}: stronger learners get {} wrong more often than weaker ones."
    ).format(_names(labels, total=count), "it" if count == 1 else "them")


def how_far_to_trust(trust: Trust | None) -> Markup:
    if trust is None:
        return Markup("<b>Take these figures as rough.</b> There are too few learners to test the model on.")
    scores = Markup("It called {} of {} correctly, against {} for always predicting the average.").format(
        percent(trust.model["accuracy"]),
        "unseen learners’ answers" if trust.refitted else "these answers",
        percent(trust.average["accuracy"]),
    )
    verdict = {
        "better": Markup("The model’s predictions beat the plain average. "),
        "unclear": Markup(
            "<b>Take these figures as rough:</b> the model is not clearly better than the average. "
        ),
        "worse": Markup("<b>Do not rely on these figures:</b> the model predicts worse than the average. "),
    }
    return verdict[trust.verdict] + scores


def parameters_in_words(fitted: Mapping[str, Any], over_time: bool) -> Iterator[str]:
    """One row of `Model.params`, whichever model's it is."""
    known = {name: value for name, value in fitted.items() if isinstance(value, float)}
    if "prior" in known:
        yield f"About {percent(known['prior'])} of learners know it at the start."
    elif "p_first" in known and over_time:
        yield f"A typical learner starts with {_chance(known['p_first'])} of a right answer."
    if "learn" in known and over_time:
        step = "learning it" if "prior" in known else "moving up a level"
        yield f"Each answer brings {_chance(known['learn'])} of {step}" + (
            f", and {_chance(known['forget'])} of slipping back." if known.get("forget", 0) >= 0.005 else "."
        )
    if "guess" in known and "slip" in known:
        yield (
            f"Without it, {percent(known['guess'])} of answers are right anyway; "
            f"with it, {percent(known['slip'])} are still wrong."
        )


def _chance(share: float) -> str:
    if share < 0.005:
        return "almost no chance"
    text = percent(share)
    return f"{'an' if text[0] == '8' or text in ('11%', '18%') else 'a'} {text} chance"


def doubt_in_words(doubtful: str, over_time: bool) -> str | None:
    reasons = [
        _DOUBTS.get(reason.partition(":")[0], reason.rpartition(": ")[2])
        for reason in doubtful.split("; ")
        if over_time or not reason.startswith(("reversed", "learn"))
    ]
    return f"Read with care: {'; '.join(dict.fromkeys(reasons))}." if reasons else None


def oddity_in_words(item: Mapping[str, Any]) -> str:
    if item["oddity"] == "hard" or item["stronger"] is None:
        return (
            f"Only {percent(item['right'])} of {counted(item['answers'], 'answer')} were right. "
            "Check its key, and whether it has been taught."
        )
    advice = "" if item["oddity"] == "key" else " It may be unclear, or test something else."
    return (
        f"The stronger half of its {counted(item['learners'], 'learner')} got it right "
        f"{percent(item['stronger'])} of the time, and the weaker half {percent(item['weaker'])}.{advice}"
    )
