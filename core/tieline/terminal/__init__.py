"""The terminal channel: a bridge whose platform is the terminal that it runs in."""
