"""The `job` on a hubverse hub, which `hedgecast.tables.hub` reads and writes, and its `summary`."""
