"""Large programs doing real work. `make test-apps` runs them."""
