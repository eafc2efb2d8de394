"""What is asked before funds are held: limits, the deny list, the hook, and a second person."""
