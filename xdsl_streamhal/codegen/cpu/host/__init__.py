"""Host functions as native code: buffers, commands, control flow and calls."""
