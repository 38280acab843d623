"""The user's code on its way to a task."""
