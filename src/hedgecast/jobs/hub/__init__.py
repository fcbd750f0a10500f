"""The `job` on a hubverse hub, which `hedgecast.tables.hub` reads and writes, its `summary`, and its `league` table."""
