"""Putting a commit onto a server over SSH, and taking it back."""
