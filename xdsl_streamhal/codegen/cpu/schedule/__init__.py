"""Decides how a kernel's stages run: what is stored between them, which loop is a vector, how work is cut up."""
