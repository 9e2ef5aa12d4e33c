"""The numpy machine."""
