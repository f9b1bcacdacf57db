"""The Model Context Protocol door. It binds a user, and calls the core."""
