"""How chains and snapshots look in a notebook, and the wording that every view of them shares."""
