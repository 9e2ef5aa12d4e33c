"""What the panes show, as immutable rows of text."""
