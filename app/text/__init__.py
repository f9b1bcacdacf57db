"""Pure functions on text: no database, no model, no clock."""
