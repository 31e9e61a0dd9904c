"""From two domains and settings to a run folder; and sweeps of runs."""
