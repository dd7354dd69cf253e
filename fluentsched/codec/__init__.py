"""Between what users hand in or get back, and the rows and texts that are stored."""
