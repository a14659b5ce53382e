"""Side-by-side timings of betahat and its peers. Run them with `make bench`."""
