"""`tieline service`: the gateway under the system's own service manager."""
