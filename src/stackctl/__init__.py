"""The operator's CLI. It speaks REST and Compose, and needs nothing but the standard library."""
