"""Finds what nobody has been told of, keeps it in an outbox, and delivers it."""
