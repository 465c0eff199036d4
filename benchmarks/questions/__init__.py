"""One module for each question. Its ``main`` prints the answer as tables."""
