"""From values to the one text that stores keep and compare."""
