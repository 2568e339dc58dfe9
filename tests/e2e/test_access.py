"""Who may call the server: host names, the API key and CORS. Also how the page is served."""

import json
import os

import openai
import pytest

from harness import MODELS, ROOT, Server, run

KEY = "sk-swordfish"
APP = "http://app.test:3000"
BEARER = {"Authorization": f"Bearer {KEY}"}
PROMPT = {"prompt": "Hello", "max_tokens": 1}


@pytest.fixture(scope="module")
def locked():
    flags = ["--allow-origins", json.dumps([APP, "https://other.test"]), "--allow-credentials"]
    flags += ["--allow-methods", "GET,POST", "--allow-headers", "Authorization"]
    flags += ["--allowed-hosts", "llm.test,*.lan.test"]
    environment = {**os.environ, "PLAIT_API_KEY": KEY}
    with Server(MODELS / "llama", *flags, "--log-level", "debug", env=environment) as running:
        yield running


def preflight(server, origin, method="POST", names="authorization, content-type"):
    headers = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": names}
    return server.request("OPTIONS", "/v1/completions", headers={"Origin": origin, **headers})


def test_the_openai_client_needs_the_key_and_no_key_is_logged(locked):
    for wrong in (KEY[:-1], KEY + "x", KEY * 2, KEY.upper()):
        with pytest.raises(openai.AuthenticationError, match="API key"):
            locked.client.with_options(api_key=wrong).completions.create(model="any", **PROMPT)
    locked.client.with_options(api_key=KEY).completions.create(model="any", **PROMPT)
    assert locked.request("GET", f"/v1/models?api_key={KEY}")[0] == 401
    for key, status in ((KEY, 200), (KEY + "x", 401)):
        assert locked.request("GET", "/v1/models", headers={"X-Api-Key": key})[0] == status
    assert "401" in locked.log
    assert "swordfis" not in locked.log.lower()


@pytest.mark.parametrize("path", ["/v1/models", "/metrics", "/tokenize", "/nowhere"])
def test_every_other_path_is_locked(locked, path):
    status, headers, _ = locked.request("GET", path)
    assert (status, headers["WWW-Authenticate"]) == (401, "Bearer")
    assert locked.request("GET", path, headers={"authorization": f"bearer {KEY}"})[0] != 401


def test_health_and_the_page_stay_open(locked):
    assert [locked.request("GET", path)[0] for path in ("/health", "/", "/app.js")] == [200] * 3


def test_a_large_body_without_the_key_gets_its_401(locked):
    locked.post("/v1/completions", b" " * (17 << 20), status=401)


def test_the_flag_wins_over_the_environment_and_a_star_allows_any_origin():
    flags = ["--api-key", KEY, "--allow-origins", '["*"]']
    with Server(MODELS / "llama", *flags, env={**os.environ, "PLAIT_API_KEY": "old"}) as public:
        assert public.request("GET", "/v1/models", None, {"Authorization": "Bearer old"})[0] == 401
        status, headers, _ = public.request("GET", "/v1/models", None, {**BEARER, "Origin": APP})
        assert (status, headers["Access-Control-Allow-Origin"]) == (200, "*")
        assert preflight(public, APP, "PUT", "x-anything")[0] == 204


def test_a_preflight_needs_no_key_and_is_held_to_the_lists(locked):
    status, headers, text = preflight(locked, APP)
    assert (status, text, headers["Vary"]) == (204, "", "Origin")
    assert headers["Access-Control-Allow-Origin"] == APP
    assert headers["Access-Control-Allow-Methods"] == "POST"
    assert headers["Access-Control-Allow-Headers"] == "authorization, content-type"
    assert headers["Access-Control-Allow-Credentials"] == "true"
    for flag, (status, _, text) in {
        "--allow-origins": preflight(locked, APP + "0"),
        "--allow-methods": preflight(locked, APP, method="DELETE"),
        "--allow-headers": preflight(locked, APP, names="authorization,x-other"),
    }.items():
        assert (status, flag in text) == (403, True)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [({**PROMPT, "stream": True}, BEARER, 200), ({"n": 0}, BEARER, 400), (PROMPT, {}, 401)],
)
def test_an_allowed_page_can_read_streams_and_errors(locked, body, headers, status):
    reply = locked.request("POST", "/v1/completions", body, {**headers, "Origin": APP})
    assert (reply[0], reply[1]["Access-Control-Allow-Origin"]) == (status, APP)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": APP}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://localhost:3000", "Host": "localhost:3000"}, 200),
        (
            {
                "Origin": "http://localhost:3000",
                "Host": "localhost:3000",
                "Sec-Fetch-Site": "cross-site",
            },
            403,
        ),
        ({"Origin": APP, "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": "chrome-extension://abc", "Sec-Fetch-Site": "none"}, 200),
    ],
)
def test_by_default_no_other_site_may_call(server, headers, status):
    reply = server.request("POST", "/v1/completions", PROMPT, headers)
    assert (reply[0], reply[1]["Access-Control-Allow-Origin"]) == (status, None)


@pytest.mark.parametrize("path", ["/v1/models", "/health", "/"])
def test_a_page_whose_name_was_rebound_to_loopback_is_refused(server, path):
    host = f"other.example:{server.port}"
    for headers in ({"Host": host}, {"Host": host, "Origin": f"http://{host}"}):
        status, _, text = server.request("GET", path, None, headers)
        assert (status, "--allowed-hosts" in text) == (403, True)
    assert server.request("GET", f"http://{host}{path}", None, {"Host": "localhost"})[0] == 403
    assert server.request("GET", path, None, {"Host": f"localhost:{server.port}"})[0] == 200


def test_allowed_hosts_adds_names(locked):
    expected = {"llm.test": 200, "a.lan.test:8000": 200, "localhost": 200, "app.test:3000": 403}
    for host, status in expected.items():
        assert locked.request("GET", "/health", None, {"Host": host})[0] == status


def test_a_url_in_allowed_hosts_is_wrong_usage():
    result = run("serve", MODELS / "llama", "--allowed-hosts", "https://llm.test/")
    assert (result.returncode, "no scheme" in result.stderr) == (2, True)


def test_the_binary_holds_the_page_byte_for_byte_under_a_strict_policy(server):
    kinds = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
    for file in (ROOT / "web").glob("[!.]*.*"):
        status, headers, text = server.request("GET", "/" + file.name.removesuffix("index.html"))
        assert (status, text) == (200, file.read_text(encoding="utf-8"))
        assert headers.get_content_type() == kinds.get(file.suffix, "image/svg+xml")
        assert headers["Content-Security-Policy"].startswith("default-src 'none';")
        assert "unsafe" not in headers["Content-Security-Policy"]
