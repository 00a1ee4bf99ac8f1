"""The SQL of a task's examples and labels."""
