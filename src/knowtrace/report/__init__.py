"""The report for teachers, and its figures for notebooks.

`knowtrace.report(log, "report.html")` writes the page: see `knowtrace.report.page.report`.
"""

import sys
from types import ModuleType

from knowtrace.report.page import report


class _CallablePackage(ModuleType):
    """Importing this package binds it to `knowtrace.report`, which is also the function's public name."""

    __call__ = staticmethod(report)


sys.modules[__name__].__class__ = _CallablePackage
