"""One reader for each format of table. `specs.tables.tabular` chooses among them."""
