"""The verbs that scripts and agents share. Each is a command and an MCP tool, from one definition."""
