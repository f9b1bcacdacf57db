"""Memory for any app that speaks Chat Completions: it calls Quoth, and Quoth calls the model."""
