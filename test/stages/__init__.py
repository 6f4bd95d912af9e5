"""Faults at every stage of each command, of which e2e/host_faults.py has a sample, and long waits."""
