"""What a study is to those who run it: numbered jobs, each with a small result."""

import functools
import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import cloudpickle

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


def pack(jobs: Jobs) -> bytes:
    """For a worker that is no fork. The user's classes travel whole, as it cannot import them."""
    for name, module in list(sys.modules.items()):
        if name.startswith("lossyloop_plugin:"):
            cloudpickle.register_pickle_by_value(module)
    return bytes(cloudpickle.dumps(jobs))


@functools.lru_cache(maxsize=1)
def unpack(packed: bytes) -> Jobs:
    """Only for a worker's own argument, which came through pickle in any case."""
    jobs: Jobs = pickle.loads(packed)
    jobs.prepare()
    return jobs
