"""Fitting a real rig: finding its offsets, delay and hidden states, and noticing its changes."""
