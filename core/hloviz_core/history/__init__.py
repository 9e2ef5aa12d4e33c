"""Steps, the timeline, its sources and lineage."""
