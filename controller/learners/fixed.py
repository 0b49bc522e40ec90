"""No learning: the initial gain throughout, or no input where there is none."""

from lossyloop.controller.learner import Learner, Plan, Situation


class Fixed(Learner):
    def plan(self, now: Situation) -> Plan:
        initial = self.setup.initial_gain
        return Plan(now.gain if initial is None else initial)
