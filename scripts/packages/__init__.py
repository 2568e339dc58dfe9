"""What scripts/package and scripts/dependencies run. It needs only Python's standard library."""
