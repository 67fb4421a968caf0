"""One adapter per tool: each turns a `Case` into a `Result`."""
