"""What the dialects share: constraints, traits, symbols and syntax."""
