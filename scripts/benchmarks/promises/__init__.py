"""Every stated probability, simulated through the product's own SQL and code."""
