"""`tieline status` and `tieline doctor`."""
