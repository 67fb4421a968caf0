"""From a log of answers to what each learner knows, and how likely their next answer is to be right."""

from importlib import import_module
from typing import TYPE_CHECKING

from knowtrace.errors import InputError as InputError

if TYPE_CHECKING:
    from knowtrace.cluster.connection import Cluster as Cluster
    from knowtrace.data.log import Log as Log
    from knowtrace.data.read import read_log as read_log
    from knowtrace.evaluation.comparing import compare as compare
    from knowtrace.evaluation.comparison import Comparison as Comparison
    from knowtrace.evaluation.kdd import kddcup as kddcup
    from knowtrace.evaluation.kdd import kddcup_submission as kddcup_submission
    from knowtrace.live.tracker import Tracker as Tracker
    from knowtrace.models.base import Model as Model
    from knowtrace.models.bkt import BKT as BKT
    from knowtrace.models.irt import IRT as IRT
    from knowtrace.models.irt_bkt import IRTBKT as IRTBKT
    from knowtrace.models.registry import load as load
    from knowtrace.models.simulation import simulate as simulate
    from knowtrace.report.notebook import Figure as Figure
    from knowtrace.report.notebook import plot_abilities as plot_abilities
    from knowtrace.report.notebook import plot_calibration as plot_calibration
    from knowtrace.report.notebook import plot_items as plot_items
    from knowtrace.report.notebook import plot_learner as plot_learner
    from knowtrace.report.notebook import plot_learning_curves as plot_learning_curves
    from knowtrace.report.notebook import plot_mastery as plot_mastery
    from knowtrace.report.page import Report as Report
    from knowtrace.report.page import report as report

# Names are imported on first use, so that `knowtrace --help` pays for neither numba nor polars.
_HOMES = {
    "BKT": "models.bkt",
    "Cluster": "cluster.connection",
    "Comparison": "evaluation.comparison",
    "Figure": "report.notebook",
    "IRT": "models.irt",
    "IRTBKT": "models.irt_bkt",
    "InputError": "errors",
    "Log": "data.log",
    "Model": "models.base",
    "Report": "report.page",
    "Tracker": "live.tracker",
    "compare": "evaluation.comparing",
    "kddcup": "evaluation.kdd",
    "kddcup_submission": "evaluation.kdd",
    "load": "models.registry",
    "plot_abilities": "report.notebook",
    "plot_calibration": "report.notebook",
    "plot_items": "report.notebook",
    "plot_learner": "report.notebook",
    "plot_learning_curves": "report.notebook",
    "plot_mastery": "report.notebook",
    "read_log": "data.read",
    "report": "report.page",
    "simulate": "models.simulation",
}

__all__ = sorted(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # A type checker that saw this would accept every misspelt name.

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'knowtrace' has no attribute {name!r}")
        return getattr(import_module(f"knowtrace.{_HOMES[name]}"), name)
