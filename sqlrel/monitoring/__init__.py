"""How a model in use is doing, what has changed in its data, and training it again."""
