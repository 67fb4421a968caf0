"""Joint IRT-BKT: levels, items, ability and context, all fitted together."""
