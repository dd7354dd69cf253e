"""What passes between the engine and a store. Instants are UTC microseconds, JSON is text."""
