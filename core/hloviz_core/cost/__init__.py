"""What a module costs: work, bytes and traffic."""
