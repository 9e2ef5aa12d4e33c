"""A timeline as one HTML page that needs no network."""
