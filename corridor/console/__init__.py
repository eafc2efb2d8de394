"""The operations console: pages rendered on the server."""
