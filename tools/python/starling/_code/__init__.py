"""Finds what a user's code reads, so that a change to it gives a run another id."""
