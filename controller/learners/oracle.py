"""The optimal gain for the true plant: the yardstick for all the others."""

from lossyloop.controller.learners.fixed import Fixed


class Oracle(Fixed):
    """Whoever knows the true plant hands it that gain, in place of the initial one."""
