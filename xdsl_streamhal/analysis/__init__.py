"""Facts about IR that change nothing."""
