"""The README's example, run from a real installation that cannot see the checkout."""

import shutil
import sys
import sysconfig
import venv
import zipfile

import pytest

from tests.django_app.following import follow_the_django_page
from tests.usage.pages import examples
from tests.usage.running import ROOT, output_of, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def source(tmp_path):
    """What packaging reads, committed or not, as git checks it out where there are no symlinks."""
    source = tmp_path / "source"
    for folder in "fluentsched", "grammar":
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=ignore)
    for file in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / file, source)
    for link in [path for path in source.rglob("*") if path.is_symlink()]:
        target = link.readlink()
        link.unlink()
        link.write_text(str(target))
    return source


def check_installation(folder, *requirement, home="venv"):
    venv.create(folder / "venv", symlinks=True)
    if "--no-deps" in requirement:  # Ours will do. Their own .pth files are not read.
        [packages] = folder.glob("venv/lib/*/site-packages")
        (packages / "zz_borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = folder / "venv" / "bin" / "python"
    pip = sys.executable, "-m", "pip", "--python", python
    run(*pip, "install", "--no-compile", *requirement, cwd=folder, timeout=250)

    example = examples(ROOT / "README.md")[0]
    (folder / "example.py").write_text(example.code)
    assert output_of("example.py", cwd=folder, python=python) == example.output
    assert (folder / "fluentsched.db").exists()
    where = "import fluentsched.testing as it; print(it.__file__)"
    assert output_of("-c", where, cwd=folder, python=python).startswith(str(folder / home))


async def test_a_wheel_built_from_the_sdist_alone_and_in_django(source, tmp_path):
    # With neither --sdist nor --wheel, build makes the sdist and then the wheel from it.
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source, timeout=250)
    [wheel] = source.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "fluentsched/py.typed" in archive.namelist()
    check_installation(tmp_path, wheel)
    await follow_the_django_page(tmp_path, wheel)


def test_a_git_url(source, tmp_path, monkeypatch):
    """This one builds in isolation, with nothing but what `pyproject.toml` asks for."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    for name in "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE":  # Set when a git hook runs the tests.
        monkeypatch.delenv(name, raising=False)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in ["init"], ["add", "."], ["commit", "--message=Snapshot"]:
        run(*git, *arguments, cwd=source)
    check_installation(tmp_path, "--no-deps", f"git+{source.as_uri()}")


def test_an_editable_install(source, tmp_path):
    borrowing = "--no-deps", "--no-build-isolation"
    check_installation(tmp_path, *borrowing, "--editable", source, home="source")


def test_a_plain_checkout(source):
    code = "import fluentsched as it; print(it.__file__, it.Scheduler().after('90min'))"
    expected = f"{source / 'fluentsched' / '__init__.py'} after 1h30min"
    assert output_of("-c", code, cwd=source).strip() == expected
