"""From a table's file to its cells, and what they mean."""
