"""What at least two of the plant, the channel and the controller need."""
