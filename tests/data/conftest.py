import pytest

from knowtrace import read_log


@pytest.fixture
def saved(tmp_path):
    """Writes text or bytes to a file, and gives its path."""

    def save(content, name="log.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def rows():
    """Reads a source, and gives its rows in the log's order with ids as text."""

    def read(source, *columns, **options):
        log = read_log(source, **options)
        table = log.frame.select(columns or ("learner", "skill", "correct"))
        ids = [name for name in table.columns if name in ("learner", "skill", "item", "id")]
        return table.cast(dict.fromkeys(ids, str))[log.places.argsort()].rows()

    return read
