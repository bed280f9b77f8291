"""Finds mistakes in the DAGs without running them. It needs no stack, and finds more with one."""
