"""The verifier's checks. A check of one instruction raises `HloError` at its first fault."""
