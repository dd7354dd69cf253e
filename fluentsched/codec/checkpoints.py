"""How far a timer's `times` has been counted, as its row keeps it."""

from fluentsched.timemath import Checkpoint


def write_checkpoint(checkpoint: Checkpoint | None, generation: str) -> str | None:
    return checkpoint and f"{generation} {checkpoint.firing} {checkpoint.left}"


def read_checkpoint(text: str | None, generation: str) -> Checkpoint | None:
    """A writer that knows only schema 1 replaces a timer and leaves its checkpoint behind."""
    if not text:
        return None
    owner, *numbers = text.split(" ")
    return Checkpoint(*map(int, numbers)) if owner == generation else None
