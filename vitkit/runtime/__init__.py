"""Plumbing that every job shares: errors, the ledger, the parallel map, atomic files."""
