"""The benchmark: a module for each group of rows, and the tools that they share."""
