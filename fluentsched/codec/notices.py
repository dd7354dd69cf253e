"""What a hook is told, as migration 2's triggers write it. This is a stored format."""

from typing import Any

from fluentsched.codec import snapshots
from fluentsched.model import Run
from fluentsched.stores.rows.reading import RunRow


def read_notice(notice: Any) -> tuple[Run, Any]:
    """The run that failed or was lost, and its context."""
    fields, context = notice
    return snapshots.run(RunRow(0, *fields)), context
