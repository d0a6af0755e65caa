"""`tieline setup`: the dialogue in the terminal, and its other half inside the gateway."""
