"""Learn to control an unknown linear plant over a link that loses packets."""
