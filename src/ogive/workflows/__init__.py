"""From a table to a result, with the defaults."""
