"""Numbers, dates and stamps as people spell them."""
