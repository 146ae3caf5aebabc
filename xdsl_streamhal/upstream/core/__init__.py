"""Mends of xDSL's lexer, parser, printer, rewriter and builtin attributes. Importing a module applies its mends."""
