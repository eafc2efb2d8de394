"""A module for each part of the menu. Each has its `pages`."""
