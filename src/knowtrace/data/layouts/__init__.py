"""The layouts that are known, and which one a sheet has."""

from knowtrace.data.formats.sheet import Sheet
from knowtrace.data.headers import NAMES, key
from knowtrace.data.layouts.exports import ASSISTMENTS, KDD_CUP, STEPS, TRANSACTIONS, XAPI
from knowtrace.data.layouts.gradebooks import FULL_NAMES, MOODLE, WIDE, is_wide
from knowtrace.data.layouts.layout import Layout
from knowtrace.data.options import ReadOptions, flag
from knowtrace.errors import InputError

LONG = Layout("long", columns=NAMES | {"learner": (*NAMES["learner"], *FULL_NAMES)})

_RECOGNISED = (TRANSACTIONS, KDD_CUP, STEPS, ASSISTMENTS, MOODLE)
_BY_NAME = {layout.name: layout for layout in (LONG, WIDE, XAPI, *_RECOGNISED)}


def layout_of(sheet: Sheet, options: ReadOptions) -> Layout:
    if sheet.layout:
        return _BY_NAME.get(sheet.layout) or Layout(sheet.layout)
    if name := options.get("format"):
        if name not in _BY_NAME or name == "xapi" or not _BY_NAME[name].fits(sheet):
            raise InputError(
                f"{sheet.name} does not have the columns of the {name} layout. Check {flag('format')}."
            )
        return _BY_NAME[name]
    if "learner" in sheet.by_key and "correct" in sheet.by_key:
        return LONG  # Our own output, whatever else rides along in it.
    if sheet.advice and not any(key(name) in sheet.by_key for name in NAMES["learner"]):
        raise InputError(f"{sheet.name} has no column 'learner'. {sheet.advice}")
    recognised = next((layout for layout in _RECOGNISED if layout.fits(sheet)), None)
    return recognised or (WIDE if is_wide(sheet, LONG.origins(sheet, options), options) else LONG)
