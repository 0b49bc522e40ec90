"""The controller: what it believes about the plant, how it plans, and its process."""
