"""What production is watched by: Prometheus metrics."""
