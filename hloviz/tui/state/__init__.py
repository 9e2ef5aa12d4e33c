"""Where the user is, and what is known about the timeline so far."""
