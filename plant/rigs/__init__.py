"""Simulated nonlinear rigs, a module each."""
