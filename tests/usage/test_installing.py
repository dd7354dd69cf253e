"""The README's example, run from a real installation that cannot see the checkout."""

import shutil
import sys
import venv
import zipfile

import pytest

from tests.usage.pages import examples
from tests.usage.running import ROOT, output_of, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def source(tmp_path):
    """What packaging reads, as it stands in the working tree, committed or not."""
    source = tmp_path / "source"
    for folder in "fluentsched", "grammar":
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=ignore)
    for file in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / file, source)
    return source


def check_installation(requirement, folder):
    venv.create(folder / "venv", symlinks=True)
    python = folder / "venv" / "bin" / "python"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", "--no-compile", requirement, cwd=folder, timeout=250)

    example = examples(ROOT / "README.md")[0]
    (folder / "example.py").write_text(example.code)
    assert output_of("example.py", cwd=folder, python=python) == example.output
    assert (folder / "fluentsched.db").exists()
    where = "import fluentsched.testing as it; print(it.__file__)"
    assert output_of("-c", where, cwd=folder, python=python).startswith(str(folder / "venv"))


def test_a_wheel_built_from_the_sdist(source, tmp_path):
    # With neither --sdist nor --wheel, build makes the sdist and then the wheel from it.
    run(sys.executable, "-m", "build", cwd=source, timeout=250)
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "fluentsched/py.typed" in archive.namelist()
    check_installation(wheel, tmp_path)


def test_a_git_url(source, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    for name in "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE":  # Set when a git hook runs the tests.
        monkeypatch.delenv(name, raising=False)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in ["init"], ["add", "."], ["commit", "--message=Snapshot"]:
        run(*git, *arguments, cwd=source)
    check_installation(f"git+{source.as_uri()}", tmp_path)
