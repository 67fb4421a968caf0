"""knowtrace timed beside its peers. Run each script from the clone as `python -m benchmarks.NAME`."""
