"""Speed beside baselines and peers. Run with `make bench`."""
