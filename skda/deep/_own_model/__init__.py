"""Adapting a torch module that the user has trained already."""
