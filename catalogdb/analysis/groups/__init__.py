"""One fit for each group of stars: a cell of the field, or a value of a column."""
