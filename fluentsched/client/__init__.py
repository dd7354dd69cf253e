"""What any process does with a store, worker or not: setting, reading, waiting, exporting."""
