"""Agents that work together, on the same inbox, outbox and conversations as everything else."""
