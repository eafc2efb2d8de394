"""The books against the network against the anchors. Nothing here writes to the books."""
