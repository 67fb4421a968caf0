"""A tracker behind HTTP. Needs the `serve` extra."""
