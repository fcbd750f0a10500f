"""What a job gives back: the `result` itself, with its `summary` and its table of `weights`."""
