"""The sagas that wait for a person: listing them, their evidence, and deciding."""
