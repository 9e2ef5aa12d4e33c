"""Scenes, and the pictures and reports drawn from them."""
