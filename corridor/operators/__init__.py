"""The people who run Corridor, what they may decide, and the record of it."""
