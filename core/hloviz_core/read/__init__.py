"""Files and pasted text to modules."""
