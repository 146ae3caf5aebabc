"""What all native code shares: the buffer pool and the thread pool. Nothing here knows Python."""
