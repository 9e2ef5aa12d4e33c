"""The verifier's checks. One on an instruction raises `HloError` at the first fault it finds."""
