"""IRT-BKT as published: a ladder of levels against given item curves, fitted by EM."""
