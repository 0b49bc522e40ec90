"""The channel: the faults of a link, and its process."""
