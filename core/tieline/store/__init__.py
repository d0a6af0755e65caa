"""`state.db`: everything that must outlive the process."""
