"""The built-in networks, and running, copying and exporting any network."""
