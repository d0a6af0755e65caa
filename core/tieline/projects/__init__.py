"""Other homes, on this machine or beyond. Nothing here is loaded until `tieline.toml` lists one."""
