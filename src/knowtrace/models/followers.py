"""The follower for each kind of parameters."""

from typing import Any

from knowtrace.models.fitted import Parameters
from knowtrace.models.following import Follower
from knowtrace.models.following_tabular import TabularFollower
from knowtrace.models.tabular import TabularParameters


def follower_of(parameters: Parameters) -> Follower[Any]:
    assert isinstance(parameters, TabularParameters)
    return TabularFollower(parameters)
