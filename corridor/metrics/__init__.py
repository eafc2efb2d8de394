"""What production is watched by: the figures of the console's overview, and Prometheus metrics."""
