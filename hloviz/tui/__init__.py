"""The explorer. Only `app`, `themes` and `widgets` know Textual."""
