"""The models: each turns a `Log` into kernel calls."""
