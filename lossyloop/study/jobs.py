"""What a study is to those who run it: numbered jobs, each with a small result."""

import functools
import pickle
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from lossyloop.study.journal import Result


class Jobs(ABC):
    """It may be pickled, and a job may run in any process, in any order."""

    count: int

    definition: Mapping[str, Any]
    """All that a job's result depends on, but for its number. A folder holds one definition."""

    @abstractmethod
    def prepare(self) -> None:
        """Load the kernels. Called before workers are forked, and once in any other process."""

    @abstractmethod
    def run(self, job: int) -> Result:
        """Do a job. The result goes through JSON: arrays come back as lists, and NaN as None."""


@functools.lru_cache(maxsize=1)
def unpack(packed: bytes) -> Jobs:
    """Only for a worker's own argument, which came through pickle in any case."""
    jobs: Jobs = pickle.loads(packed)
    jobs.prepare()
    return jobs
