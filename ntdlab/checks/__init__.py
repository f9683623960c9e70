"""Refusals made up front: of bad arguments, and of jobs that cannot fit in memory."""
