"""What a job gives back: the `result` itself, its `summary`, its table of `weights`, and the `upcoming` rounds."""
