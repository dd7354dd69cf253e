"""From text and Python objects to values. Each kind of value has a file."""
