"""Pods on a real Kubernetes. `make test-kubernetes` runs them."""
