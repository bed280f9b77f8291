"""A local stand-in for a Databricks workspace. It executes notebooks on Sail."""
