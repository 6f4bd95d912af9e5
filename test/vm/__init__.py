"""Tests that need systemd. test/vm/boot runs them in an emulated host."""
