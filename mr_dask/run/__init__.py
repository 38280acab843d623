"""The plan, the commit and the result."""
