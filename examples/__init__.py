"""An adapter for a partner that speaks no SEP, and that partner."""
