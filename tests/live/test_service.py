import json
import re
from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient

import knowtrace as kt
from knowtrace.live.service import bodies, committer
from knowtrace.live.service.access import Access
from knowtrace.live.service.app import create_app

ANSWER = {"learner": "ann", "skill": "a", "correct": True}
JSON = {"Content-Type": "application/json"}
TUTOR, OTHER = "https://tutor.example", "https://other.example"


@pytest.fixture
def access():
    return Access(origins=(f"{TUTOR.upper()}:443/",))


@pytest.fixture
def client(model_r, sqlite, access):
    """Calls the application in this process, whatever host a test names."""
    tracker = kt.Tracker(model_r, sqlite, items={"a": ["q1", "q2"], "b": ["q3"]}, prerequisites={"b": "a"})
    with TestClient(create_app(tracker, access), "http://127.0.0.1:8000") as client:
        client.stored = lambda: tracker.export().height
        yield client


def test_a_tutors_round(client):
    first = ANSWER | {"id": "e1", "item": "q1"}
    assert client.post("/answers", json=first).json() == {"accepted": 1, "duplicates": 0}
    assert client.post("/answers", json=[first, ANSWER | {"correct": 0, "id": "e2"}]).json() == {
        "accepted": 1,
        "duplicates": 1,
    }
    [row] = client.get("/learners/ann/mastery").json()
    expected = {"answers": 2, "right": 1, "mastery": 0.399665, "mastered": False, "p_correct": 0.479765}
    assert row == pytest.approx({"learner": "ann", "skill": "a", **expected}, abs=1e-6)
    assert client.get("/learners/ann/p_correct?skill=a&item=q2").json() == {"p_correct": row["p_correct"]}
    advice = client.get("/learners/ann/next?target=0.8").json()
    assert (advice["done"], advice["skill"], advice["item"], advice["locked"]) == (
        False,
        "a",
        "q2",
        {"b": ["a"]},
    )
    assert [client.delete("/answers/e2").status_code for _ in range(2)] == [200, 404]
    assert client.get("/learners/ann/mastery").json()[0]["mastery"] == pytest.approx(0.726829, abs=1e-6)
    assert client.delete("/learners/ann").json() == {"erased": 1}
    assert client.get("/learners/ann/mastery").json() == []


@pytest.mark.parametrize(
    "name", ["class 7/ann", "/a//b/", "x/mastery", "a?b#c&d", "50%", "李雷", "two\nlines", "007"]
)
def test_odd_ids_in_routes(client, name):
    path = quote(name, safe="")
    client.post("/answers", json=[ANSWER | {"learner": name, "id": name}, ANSWER | {"learner": name}])
    assert [row["learner"] for row in client.get(f"/learners/{path}/mastery").json()] == [name]
    assert client.get(f"/learners/{path}/next").json()["learner"] == name
    assert client.delete(f"/answers/{path}").status_code == 200
    assert client.delete(f"/learners/{path}").json() == {"erased": 1}


@pytest.mark.parametrize(
    ("bad", "status", "field"),
    [
        ({"learner": "ann", "correct": 1}, 422, "skill"),
        (ANSWER | {"correct": 0.5}, 422, "correct"),
        (ANSWER | {"tiem": 5}, 422, "tiem"),
        (ANSWER | {"time": "soon"}, 422, "time"),
        (ANSWER | {"learner": "x" * 501}, 422, "learner"),
        (ANSWER | {"id": "a\0b"}, 422, "id"),
        (ANSWER | {"covariates": {"n": {"deep": 1}}}, 422, "covariates.n"),
        (ANSWER | {"id": "first", "correct": False}, 409, "id"),
        ([ANSWER], 422, "answer"),
        (None, 422, "answer"),
    ],
)
def test_a_bad_answer_names_its_field_and_sinks_its_batch(client, bad, status, field):
    reply = client.post("/answers", json=[ANSWER | {"id": "first"}, bad])
    assert (reply.status_code, reply.json()["field"], reply.json()["index"]) == (status, field, 1)
    assert client.stored() == 0


@pytest.mark.parametrize(
    ("route", "field"),
    [
        ("next?target=70", "target"),
        ("next?skill=", "skill"),
        ("mastery?time=soon", "time"),
        ("p_correct", "skill"),
        ("p_correct?skill=a&covariates=[", "covariates"),
    ],
)
def test_a_bad_parameter_is_named(client, route, field):
    reply = client.get(f"/learners/ann/{route}")
    assert (reply.status_code, reply.json()["field"]) == (422, field)


def test_limits(client, monkeypatch):
    def status(content, headers=JSON):
        return client.post("/answers", content=content, headers=headers).status_code

    broken = [b"", b"{", b"\xff", b"[" * 100_000, b'{"time": NaN}', b'{"learner": "\\ud800"}']
    assert [status(body) for body in broken] == [400] * len(broken)
    assert status(b" " * (bodies.LARGEST_BODY + 1)) == 413
    assert status(b" " * 2**20 for _ in range(9)) == 413  # With no Content-Length.
    assert status(json.dumps([ANSWER] * (bodies.LARGEST_BATCH + 1))) == 413
    assert status(json.dumps(ANSWER), {"Content-Type": "text/plain"}) == status(json.dumps(ANSWER), {}) == 415
    assert client.stored() == 0
    assert status(json.dumps([ANSWER] * bodies.LARGEST_BATCH).encode("utf-8-sig")) == 200
    monkeypatch.setattr(committer, "MOST_WAITING", 1)
    assert status(json.dumps([ANSWER] * 2)) == 429


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": OTHER},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": f"{TUTOR}.other.example"},
        {"Host": "other.example:8000"},
        {"Host": "other.example:8000", "Origin": "http://other.example:8000"},
        {"Host": "127.0.0.1.other.example"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
    ids=str,
)
def test_other_pages_can_neither_read_nor_write(client, headers):
    client.post("/answers", json=ANSWER)
    for reply in (
        client.post("/answers", json=ANSWER, headers=headers),
        client.get("/learners/ann/mastery", headers=headers),
        client.delete("/learners/ann", headers=headers),
        client.options("/answers", headers=headers | {"Access-Control-Request-Method": "POST"}),
    ):
        assert reply.status_code in (400, 403)
        assert "access-control-allow-origin" not in reply.headers
    assert client.stored() == 1


def test_an_allowed_page_and_the_docs_page_can(client):
    asking = {
        "Origin": TUTOR,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    for reply in (
        client.options("/answers", headers=asking),
        client.post("/answers", json=ANSWER, headers={"Origin": TUTOR}),
    ):
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, TUTOR)
    for host in ("localhost:8000", "[::1]:8000"):
        assert client.post(
            "/answers", json=ANSWER, headers={"Host": host, "Origin": f"http://{host}"}
        ).is_success


@pytest.mark.parametrize("access", [Access("s3cret")])
def test_a_token_guards_all_but_health_and_docs(client):
    for given in ("", "Bearer", "Bearer s3cre", "Bearer s3crets", "Basic s3cret"):
        headers = {"Authorization": given}
        replies = (
            client.post("/answers", json=ANSWER, headers=headers),
            client.get("/learners/ann/next", headers=headers),
            client.delete("/learners/ann", headers=headers),
        )
        assert [reply.status_code for reply in replies] == [401] * 3
    assert client.post(
        "/answers", json=ANSWER, headers={"Authorization": "Bearer s3cret", "Host": "school.example"}
    ).is_success
    assert client.get("/health").json() == {"status": "ok"}
    document = client.get("/openapi.json").json()
    assert document["paths"]["/answers"]["post"]["security"] == [{"token": []}]
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


def test_the_docs_describe_the_routes_and_need_no_other_site(client):
    document = client.get("/openapi.json").json()
    learner = [f"/learners/{{id}}{route}" for route in ("", "/mastery", "/next", "/p_correct")]
    assert set(document["paths"]) == {"/health", "/answers", "/answers/{id}", *learner}
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document))) <= set(
        document["components"]["schemas"]
    )
    body = document["paths"]["/answers"]["post"]["requestBody"]["content"]["application/json"]
    assert set(body["schema"]["oneOf"][0]["properties"]) == set(bodies.fields.FIELDS)
    assert client.post("/answers", json=body["example"]).is_success
    files = re.findall(r'(?:src|href)="([^"]+)"', client.get("/").text)
    assert files
    assert all(file.startswith("/docs-files/") and client.get(file).is_success for file in files)


def test_unsafe_settings_are_refused():
    for host in ("0.0.0.0", "::", "", "school.example"):
        with pytest.raises(kt.InputError, match="KNOWTRACE_TOKEN"):
            Access().check_address(host)
        Access("s3cret").check_address(host)
    for settings in (
        {"token": ""},
        {"origins": ("*",)},
        {"origins": ("null",)},
        {"origins": (f"{TUTOR}/page",)},
    ):
        with pytest.raises(kt.InputError):
            Access(**settings)
