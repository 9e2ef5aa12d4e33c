"""One file a question: a function with a typed result, which commands and the explorer show."""
