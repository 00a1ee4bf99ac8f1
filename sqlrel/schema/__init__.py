"""Tables, keys, links and time; the schema file; what a task may read."""
