"""Reward-biased learners for bandits and tabular MDPs, each beside its best-known rivals."""

from lossyloop.controller.bandits.arms import Bandit
from lossyloop.controller.bandits.linear import LinearBandit
from lossyloop.controller.bandits.mdp import MdpLearner, MdpSolution, solve_mdp

__all__ = ["Bandit", "LinearBandit", "MdpLearner", "MdpSolution", "solve_mdp"]
