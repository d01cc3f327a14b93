"""Integer arithmetic for the checker, the analyses and the schedulers."""
