import pytest

from tests.support.notes import Notes


@pytest.fixture
def notes(user):
    return Notes(user)
