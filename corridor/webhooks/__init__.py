"""Events from the outbox, delivered to the servers of those who use Corridor."""
