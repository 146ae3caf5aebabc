"""What all native code shares: the buffer pool, the thread pool and the bridge to Python."""
