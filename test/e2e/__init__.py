"""End-to-end tests: one file for each topic, one test_NAME function for each promise."""
