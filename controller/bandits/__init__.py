"""Reward-biased learners for bandits, contextual bandits and tabular MDPs."""
