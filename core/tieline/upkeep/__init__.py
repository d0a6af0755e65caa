"""What a gateway does between messages: pruning, and minding the machine's sleep."""
