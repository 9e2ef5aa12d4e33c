"""Where an instruction came from, where it went, and what a line of Python led to."""

from hloviz_core.history.provenance.queries import (
    Ancestry,
    Descendants,
    Provenance,
    ProvenanceEvent,
)

__all__ = ["Ancestry", "Descendants", "Provenance", "ProvenanceEvent"]
