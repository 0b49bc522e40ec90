"""The live view of a running loop."""
