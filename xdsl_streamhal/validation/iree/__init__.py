"""IREE as the subject of a validation: its compiler's dumps, and the module that it compiles."""
