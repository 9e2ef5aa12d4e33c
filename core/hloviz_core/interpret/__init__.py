"""The interpreter, which computes a module's result in numpy."""
