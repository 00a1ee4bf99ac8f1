"""Takes a model's SQL to where it will run: as text, as views in a database, or as a dbt project."""
