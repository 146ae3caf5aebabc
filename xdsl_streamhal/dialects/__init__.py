"""IREE's dialects in IRDL. Each is imported on its own, when the parser first meets it."""
