"""Takes a model to where it is used: SQL, views, dbt projects and files of scores."""
