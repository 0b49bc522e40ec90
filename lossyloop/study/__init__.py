"""Many runs at once: sweeps and bandit studies."""
