"""The command line. A command reads its options, calls the API and prints the result."""
