"""Whether a rewrite kept the result."""
