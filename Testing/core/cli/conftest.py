import pytest

from Testing.core.cli.commands import demo_folder, write_case


@pytest.fixture
def case(tmp_path):
    return write_case(tmp_path / "Müller 病例")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    return demo_folder(tmp_path_factory)
