"""The functions that users register, and the timers that they declare."""
