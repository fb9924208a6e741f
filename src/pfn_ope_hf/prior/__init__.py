"""The distribution of tasks that the network learns from. It needs pools, and nothing of the trainer."""

from .config import PriorConfig
from .sampler import Prior
from .task import Example, Task

__all__ = ["Example", "Prior", "PriorConfig", "Task"]
