"""Outside agents, each behind the interface in `api`."""
