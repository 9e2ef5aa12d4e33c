"""Steps, the timeline, its sources and provenance."""
