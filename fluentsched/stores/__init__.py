"""Where timers and their firings are kept. A store never parses, and does no calendar math."""
