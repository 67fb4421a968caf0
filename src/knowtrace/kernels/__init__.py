"""Compiled loops: arrays in, arrays out. They know no table, name or option."""
