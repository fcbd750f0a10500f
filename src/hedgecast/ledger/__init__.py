"""The state file: the facts of a daily job, in SQLite, and a checkpoint that can be thrown away."""
