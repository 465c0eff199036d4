"""Small statistical models that several subpackages share, each with its constants."""
