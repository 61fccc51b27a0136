import pytest

from tests.support.command import Command


@pytest.fixture
def cli(project):
    project.box.set(pages=5)
    return Command(project)
