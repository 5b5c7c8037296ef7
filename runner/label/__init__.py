"""A local page on which a person decides a study's cases, as one more arm."""
