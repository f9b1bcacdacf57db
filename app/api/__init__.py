"""The HTTP door. A route parses, calls the core and renders."""
