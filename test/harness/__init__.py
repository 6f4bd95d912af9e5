"""What the test runner, the end-to-end tests and the benchmarks share."""
