"""A product or an article, read from a page with no selectors."""
