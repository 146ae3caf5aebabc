"""Memory: which values are the same bytes, who reads and writes them, and how long they are needed."""
