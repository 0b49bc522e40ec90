"""Fitting a model to logged data."""
