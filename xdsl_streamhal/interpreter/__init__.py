"""What each op means on numpy values. `machine` runs them; each dialect's meaning is in `ops/`."""
