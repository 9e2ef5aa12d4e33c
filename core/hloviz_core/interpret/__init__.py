"""The numpy machine and the equivalence check."""
