"""The learners, a module each."""
