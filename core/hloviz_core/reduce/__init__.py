"""Makes a module smaller while it still shows something."""
