"""Jobs declared in files, as `fluentsched run` serves them. Only `JobFiles` is public."""

try:
    from fluentsched.jobfiles.watcher import JobFiles
except ModuleNotFoundError as error:
    if error.name == "fcntl":
        raise ImportError("job files need a POSIX system, such as Linux or macOS") from None
    raise ModuleNotFoundError(
        f"job files need {error.name}: pip install 'fluentsched[jobs]'", name=error.name
    ) from None

__all__ = ["JobFiles"]
