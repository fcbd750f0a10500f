"""The schedule, the one time loop and its certificates."""
