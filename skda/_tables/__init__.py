"""Reading the columns of a table, and describing how two tables differ."""
