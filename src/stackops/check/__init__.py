"""Finds mistakes in the DAGs without running them, and without a database."""
