import pytest

from tests.django_app.project import Project


@pytest.fixture
def sqlite_project(tmp_path):
    return Project(tmp_path / "shop")


@pytest.fixture
def postgres_project(tmp_path, postgres, empty_database):
    return Project(tmp_path / "shop", postgres.url(empty_database))


@pytest.fixture(params=["sqlite", "postgres"])
def project(request):
    """A copy of the example project on an empty database of each kind, not yet migrated."""
    return request.getfixturevalue(f"{request.param}_project")
