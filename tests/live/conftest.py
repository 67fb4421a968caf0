import os
import uuid

import pytest

import knowtrace as kt


@pytest.fixture
def model_r():
    return kt.BKT.from_params([{"skill": "*", "prior": 0.3, "learn": 0.2, "guess": 0.2, "slip": 0.1}])


@pytest.fixture
def postgres():
    """The URL of an empty schema on the server that `.ci/postgres` starts."""
    if not (server := os.environ.get("KNOWTRACE_TEST_POSTGRES")):
        pytest.skip(
            "KNOWTRACE_TEST_POSTGRES names no PostgreSQL server; `bash .ci/postgres pytest` starts one"
        )
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}&application_name={schema}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path / 'class.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[None, "sqlite", "postgres"], ids=["memory", "sqlite", "postgres"])
def tracker(request, model_r):
    """Under the model R, on each kind of store."""
    with kt.Tracker(model_r, request.param and request.getfixturevalue(request.param)) as tracker:
        yield tracker
