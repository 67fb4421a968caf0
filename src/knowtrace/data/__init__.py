"""Files and frames to a `Log`, and tables back to files. Knows no model."""
