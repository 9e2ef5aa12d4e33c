"""What keys do: plain functions that change a session, and may ask the user something."""
