"""A pipeline runs an ordered list of actions over one resource."""

from anfjit.pipeline.dispatch.executor import Executor
from anfjit.pipeline.pipeline import Pipeline
from anfjit.pipeline.resource import Resource

__all__ = ["Executor", "Pipeline", "Resource"]
