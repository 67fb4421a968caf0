"""The follower for each kind of parameters."""

from typing import Any

from knowtrace.models.fitted import Parameters
from knowtrace.models.following.follower import Follower
from knowtrace.models.following.joint import JointFollower
from knowtrace.models.following.tabular import AcrossFollower, TabularFollower
from knowtrace.models.joint.parameters import JointParameters
from knowtrace.models.tabular import TabularParameters


def follower_of(parameters: Parameters) -> Follower[Any]:
    if isinstance(parameters, JointParameters):
        return JointFollower(parameters)
    assert isinstance(parameters, TabularParameters)
    return AcrossFollower(parameters) if parameters.across_skills else TabularFollower(parameters)
