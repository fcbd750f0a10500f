"""Slow, plain versions of the losses and rules, written from the formulas. Nothing here imports hedgecast."""
