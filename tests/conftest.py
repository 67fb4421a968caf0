from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public research data, which is not part of the project."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data is not in ../shared/data")
    return folder
