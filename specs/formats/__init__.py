"""One reader for each format of table. `specs.tabular` chooses among them."""
