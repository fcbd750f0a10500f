"""A hubverse hub: its configuration, its models' files, its target data, and a submission to it."""
