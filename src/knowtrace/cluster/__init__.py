"""The same fits and predictions, on a Dask cluster, for logs that are too large for one machine."""
