"""Cross-border payouts that settle on Stellar."""
