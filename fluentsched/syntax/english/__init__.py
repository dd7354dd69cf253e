"""From values to the sentences that `explain` shows."""
