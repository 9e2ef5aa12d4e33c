"""The widgets, which paint pages and report keys and clicks."""
