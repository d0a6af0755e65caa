"""From an accepted message to its answer: `gate`, `directory`, `conversation`, `turn`."""
