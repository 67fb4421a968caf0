"""Setting a study out as a page."""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import polars as pl
from markupsafe import Markup

from knowtrace.data.log import Log
from knowtrace.data.tables import as_polars
from knowtrace.progress import report
from knowtrace.report import caveats, charts, items, learners, standing, words
from knowtrace.report.audience import Mask
from knowtrace.report.markup import rendered
from knowtrace.report.mastery_map import MasteryMap
from knowtrace.report.study import Study, models_learning

_FIRST_ROWS = 40
_SHEETS_PER_PACK = 25
_MOST_NEEDY, _MOST_SKILLS_EACH = 40, 3
_MOST_ITEMS, _MOST_ODD_ITEMS = 1000, 200


@dataclass(frozen=True, eq=False)
class Setting:
    """What a report was asked for."""

    whole: Log
    shown: Mask
    title: str | None
    class_name: object
    absent: list[str]
    """Learners on the roster who are not in the log."""
    sitting: bool


def laid_out(study: Study, setting: Setting) -> tuple[str, tuple[str, ...]]:
    """The page, and its opening sentences as plain text."""
    report("Drawing")
    over_time = models_learning(study.model)
    table = MasteryMap.of(
        study.standing, study.listed, over_time, study.answers if study.log.has("item") else None
    )
    sheets = learners.sheets(study.standing, study.listed, study.answers, over_time)
    packs = [sheets[start : start + _SHEETS_PER_PACK] for start in range(0, len(sheets), _SHEETS_PER_PACK)]
    with ThreadPoolExecutor(study.model.threads) as pool:
        packed_rows, *packed_sheets = pool.map(_packed, [table.rows.to_dicts(), *packs])
    findings = {
        "map": words.who_needs_help(study.standing),
        "skills": words.hard_skills(study.standing, study.items),
        "questions": None if study.items is None else words.wrong_keys(items.odd_items(study.items)),
        "trust": words.how_far_to_trust(study.trust),
    }
    abilities = study.standing.learners["ability"].drop_nans().to_list() if table.with_ability else []
    script, everyone = rendered("page.js"), bool(setting.shown.all())
    html = rendered(
        "page.html",
        study=study,
        setting=setting,
        over_time=over_time,
        source=caveats.without_folders(setting.whole.reading.source, setting.whole) if everyone else None,
        answers=int(study.log.answered.sum()),
        dates=_dates(study.log),
        findings={section: text for section, text in findings.items() if text},
        needy=list(_needy(study)),
        needy_count=int((study.standing.learners["help"] > 0).sum()),
        map=table.table(_FIRST_ROWS),
        choices=study.listed.with_row_index().sort("alphabetical").select("index", "label").rows(),
        first_sheet=Markup(sheets[0]),
        skills=list(_skills(study, table, over_time)),
        abilities=charts.ability_spread(abilities) if abilities else None,
        questions=None if study.items is None or study.items.is_empty() else _questions(study.items),
        calibration=study.trust and charts.calibration(study.trust.calibration),
        omissions=caveats.omissions(setting.whole, setting.shown),
        notes=list(caveats.reading_notes(setting.whole, setting.shown, study, setting.sitting)),
        summarised=list(caveats.summarised(study)),
        help_mastery=standing.HELP_MASTERY,
        out_of_reach=words.out_of_reach(study.standing),
        statuses=standing.STATUSES,
        symbols=charts.TRACE_SYMBOLS,
        in_a_row=words.in_a_row,
        data={
            "rows": packed_rows,
            "sheets": packed_sheets,
            "perPack": _SHEETS_PER_PACK,
            "firstRows": _FIRST_ROWS,
        },
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return str(html), tuple(text.striptags() for text in findings.values() if text)


def _packed(value: object) -> str:
    """What `unpack` in page.js opens."""
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), compresslevel=3, mtime=0)).decode()


def _dates(log: Log) -> str | None:
    if not (log.has("time") and log.frame["time"].dtype in (pl.Date, pl.Datetime)):
        return None
    ends = log.frame.select(pl.min("time").append(pl.max("time")).dt.strftime("%-d %b %Y"))
    return " to ".join(ends.to_series().unique(maintain_order=True))


def _needy(study: Study) -> Iterator[dict[str, Any]]:
    """The first learners listed, who are those that need help, each with their weakest skills."""
    needy = study.listed.head(_MOST_NEEDY).filter(pl.col("help") > 0)
    cells = study.standing.cells.filter(pl.col("learner").is_in(needy["learner"].implode()), status="help")
    cells = learners.captioned(study.standing, cells)
    for learner in needy.iter_rows(named=True):
        yield {
            **learner,
            "skills": cells.filter(learner=learner["learner"]).head(_MOST_SKILLS_EACH).to_dicts(),
        }


def _skills(study: Study, table: MasteryMap, over_time: bool) -> Iterator[dict[str, Any]]:
    skills = study.standing.skills.filter(pl.col("skill").is_in(table.skills["skill"].implode()))
    fitted = as_polars(study.model.params()).join(skills, on="skill", how="semi")
    parameters = {row["skill"]: row for row in fitted.iter_rows(named=True)}
    curves = study.curves.join(skills, on="skill", how="semi", maintain_order="left")
    by_skill = curves.partition_by("skill", as_dict=True) if over_time else {}
    for skill in skills.iter_rows(named=True):
        own, curve = parameters.get(skill["skill"]), by_skill.get((skill["skill"],))
        doubt = "The model has no figures of its own for this skill, and uses general ones."
        yield {
            **skill,
            "curve": None if curve is None else charts.learning_curve(curve),
            "words": " ".join(words.parameters_in_words(own or {}, over_time)),
            "doubt": doubt
            if own is None
            else own["doubtful"] and words.doubt_in_words(own["doubtful"], over_time),
        }


def _questions(behaviour: pl.DataFrame) -> dict[str, Any]:
    judged = behaviour.drop_nulls("separation")
    odd = items.odd_items(behaviour)
    # Among thousands, the hardest would all be items that one learner got wrong.
    listed = behaviour
    if behaviour.height > _MOST_ITEMS:
        most_answered = pl.col("answers").rank("ordinal", descending=True) <= _MOST_ITEMS
        listed = behaviour.filter(most_answered)
    return {
        "count": behaviour.height,
        "judged": judged.height,
        "fewest": items.FEWEST_LEARNERS,
        "chart": charts.item_map(judged) if judged.height else None,
        "drawn": min(judged.height, charts.MOST_ITEMS_DRAWN),
        "odd": [
            {**item, "words": words.oddity_in_words(item)} for item in odd.head(_MOST_ODD_ITEMS).to_dicts()
        ],
        "odd_count": odd.height,
        "listed": listed.with_columns(pl.col("skill").str.replace(r"^(\d+)$", "Skill $1")).to_dicts(),
        "fitted": listed["difficulty"].count() > 0,
        "oddities": items.ODDITIES,
    }
