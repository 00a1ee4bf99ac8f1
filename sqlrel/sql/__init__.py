"""The language and the models as sqlglot trees."""
