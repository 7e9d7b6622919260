import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pandas as pd
import psutil
import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings
from playwright.sync_api import expect, sync_playwright
from schemathesis.checks import not_a_server_error

import penchant
from penchant.cli import commands
from penchant.datamodules.data.synthetic import generate
from penchant.serving.http import schemas
from penchant.serving.http.app import create_app
from penchant.serving.http.reloading import LiveModel
from penchant.serving.http.server import allowed_hosts

EVENTS = generate(users=80, items=130, events=3000).events()[["user", "item", "plays"]]
NAMES = EVENTS["item"].value_counts().index.tolist()
MARKUP = "<img src=x onerror=alert(1)> & <b>bold</b>"
ITEMS = pd.DataFrame({"item": NAMES, "title": [MARKUP, *map(str.upper, NAMES[1:])]})
ITEMS = ITEMS.assign(price=ITEMS.index % 30, brand=ITEMS["item"].str[4])
TOKEN = "a-secret-for-the-tests"


@pytest.fixture(scope="module")
def model():
    return penchant.fit("ials", EVENTS, items=ITEMS, factors=8, epochs=3, device="cpu")


@pytest.fixture(scope="module")
def live(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("model"))
    return LiveModel(folder, None, tmp_path_factory.mktemp("copies"))


@pytest.fixture
def client(live):
    return TestClient(create_app(live))


@pytest.mark.parametrize(
    ("verb", "body"),
    [
        ("recommend", {"users": "ann"}),
        ("recommend", {"users": ["bo", 7], "k": 3, "where": {"price": {"max": 9}}, "max_per": {"brand": 1}}),
        ("recommend", {"users": ["ann", "bo"], "allow": {"ann": NAMES[50:70]}, "deny": NAMES[60], "diversity": 0.5}),
        ("recommend", {"history": NAMES[:3], "exclude_seen": False}),
        ("recommend", {"history": [{"user": "new", "item": NAMES[5], "value": 3}]}),
        ("predict", {"pairs": [["ann", NAMES[0]], ["ann", "nothing"]]}),
        ("similar", {"item": MARKUP, "k": 3}),
        ("explain", {"user": "ann", "item": NAMES[1]}),
        ("audience", {"item": NAMES[9], "k": 5}),
    ],
)
def test_a_verb_answers_as_it_does_in_python(client, model, verb, body):
    expected = json.loads(getattr(model, verb)(**body).to_json(orient="records"))
    assert expected and client.post(f"/{verb}", json=body).json()["results"] == [
        pytest.approx(row, abs=1e-8) for row in expected
    ]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 422, "give users or a history"),
        ({"user": "ann"}, 422, "user: Extra inputs"),
        ({"users": "ann", "items": "stock.csv"}, 422, "items: Extra inputs"),
        ({"history": "rows.csv"}, 422, "history: Input should be a valid list"),
        ({"users": "ann", "k": schemas.MAX_K + 1}, 422, "k: .* 1000"),
        ({"users": [1] * (schemas.MAX_USERS + 1)}, 422, "users: .* at most 1000"),
        ({"users": [1] * 101, "k": 1000}, 422, "users times k"),
        ({"users": "x" * schemas.MAX_BODY_BYTES}, 413, "Too Large"),
        ({"users": "ann", "where": {"colour": "red"}}, 400, "column colour"),
        ({"users": "\ud800", "diversity": float("nan")}, 422, "users|diversity"),
    ],
)
def test_a_bad_request_is_told_why(client, body, status, message):
    response = client.post("/recommend", content=json.dumps(body), headers={"Content-Type": "application/json"})
    assert response.status_code == status and re.search(message, response.text)


def test_lists_follow_the_context_of_a_request(client, tmp_path, tmp_path_factory):
    rows = EVENTS[["user", "item"]].assign(device=(EVENTS.index % 2).map({0: "phone", 1: "tv"}))
    rows["rating"] = 2 + 2 * ((rows["item"] < NAMES[0]) == (rows["device"] == "phone"))
    (rater := penchant.fit("mf", rows, columns={"context": "device"}, factors=4, epochs=5)).save(tmp_path)
    served, lists = TestClient(create_app(LiveModel(tmp_path, None, tmp_path_factory.mktemp("copies")))), []
    for context in ({"device": "phone"}, {"device": "tv"}):
        found = pd.DataFrame(served.post("/recommend", json={"users": "ann", "context": context}).json()["results"])
        expected = rater.recommend("ann", context=context)
        assert list(found["item"]) == list(expected["item"])
        assert list(found.score) == pytest.approx(list(expected.score))
        lists.append(list(found["item"]))
    assert lists[0] != lists[1]
    for server, context in ((served, {"shop": 1}), (client, {"device": "tv"})):  # neither model has that column
        response = server.post("/recommend", json={"users": "ann", "context": context})
        assert response.status_code == 400 and "context" in response.json()["detail"]


def test_the_name_of_a_file_is_only_an_id(client, tmp_path):
    (file := tmp_path / "allow.csv").write_text(f"item\n{NAMES[-1]}\n")
    assert "none of the items" in client.post("/recommend", json={"users": "ann", "allow": str(file)}).json()["detail"]


def plausible(value, field=""):
    """Random text never names a user, item or column, so most of it is replaced by names that do."""
    if isinstance(value, dict):
        columns = ["price", "brand", "title"] if field in ("where", "max_per") else None
        return {columns[len(key) % 3] if columns else key: plausible(each, key) for key, each in value.items()}
    if isinstance(value, list):
        return [plausible(each, field) for each in value]
    if isinstance(value, str) and len(value) % 4 != 3 and field not in ("side", "time"):
        return "ann" if field.startswith("user") else NAMES[len(value) % 50]
    return value


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_no_request_causes_a_server_error(live, mode):
    schema, statuses = schemathesis.openapi.from_asgi("/openapi.json", create_app(live)), set()

    @given(schema.as_strategy(generation_mode=mode))
    @settings(max_examples=100, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
    def ask(case):
        case.body = plausible(case.body)
        statuses.add(case.call_and_validate(checks=[not_a_server_error]).status_code)

    ask()
    assert (200 if mode.is_positive else 422) in statuses


def test_other_addresses_need_a_token_and_loopback_checks_the_host(live):
    with pytest.raises(penchant.InputError, match="PENCHANT_TOKEN"):
        allowed_hosts("0.0.0.0", [], "")
    with pytest.raises(penchant.InputError, match="at least 16"):
        allowed_hosts("0.0.0.0", [], "short")
    local = TestClient(create_app(live, allowed_hosts("127.0.0.1", ["proxy.test"], None)))
    names = "localhost:8000", "[::1]:8000", "proxy.test", "other.test"
    assert [local.get("/about", headers={"Host": name}).status_code for name in names] == [200, 200, 200, 400]
    public = TestClient(app := create_app(live, allowed_hosts("0.0.0.0", [], TOKEN), TOKEN))
    for path, [method] in app.openapi()["paths"].items():
        for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}):
            assert public.request(method, path, headers=headers).status_code == (200 if path == "/health" else 401)
    assert public.get("/about", headers={"Authorization": f"Bearer {TOKEN}"}).json()["model"] == "ials"


def test_the_model_and_the_stock_follow_their_files_unless_those_are_damaged(model, tmp_path):
    (copies := tmp_path / "copies").mkdir()
    file, stock = tmp_path / "model.safetensors", tmp_path / "stock.csv"
    model.save(file), ITEMS.assign(stock=1).to_csv(stock, index=False)
    client = TestClient(create_app(live := LiveModel(tmp_path, stock, copies)))

    def state():
        live.refresh()
        rows = client.post("/recommend", json={"users": "ann", "where": {"stock": 1}}).json()["results"]
        return client.get("/health").json()["status"], rows[0]["source"] == "model", len(rows)

    assert state() == ("ok", True, 10)
    file.write_bytes(file.read_bytes()[:-100] + bytes(range(100)))  # in place, as cp would
    assert state() == ("stale", True, 10) and "penchant_model_stale 1.0" in client.get("/metrics").text
    model.forget("ann").save(file)
    assert state() == ("ok", False, 10)
    ITEMS[:2].assign(stock=1).to_csv(stock, index=False)
    assert state() == ("ok", False, 2)
    assert len(list(copies.glob("*.safetensors"))) == 1


@contextmanager
def running_server(folder, *options, **variables):
    command = [sys.executable, "-m", "penchant", "serve", folder, "--port", "0", *options]
    environment = os.environ | {"TMPDIR": str(folder), **variables}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield process, next(found[0] for line in process.stderr if (found := re.search(r"http://[\d.:]+", line)))
        finally:
            process.terminate()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the processes' memory maps")
def test_workers_share_the_model_without_torch_and_swap_it_with_no_failed_request(model, tmp_path):
    model.save(tmp_path)
    with running_server(tmp_path, "--workers", "2") as (process, address), ThreadPoolExecutor(2) as pool:
        started = (line for line in process.stderr if "startup complete" in line)
        next(started), next(started)
        swapped, asking = threading.Event(), threading.Barrier(3, timeout=120)

        def ask_until_swapped():
            statuses = []
            with httpx2.Client(base_url=address, trust_env=False) as client:
                client.post("/recommend", json={"history": NAMES[3:5], "deny": ["private"]}).raise_for_status()
                client.post("/explain", json={"user": "bo", "item": NAMES[0]}).raise_for_status()
                asking.wait()
                while not (statuses and swapped.is_set()):
                    statuses.append(client.post("/recommend", json={"users": "ann"}).status_code)
            return statuses

        clients = [pool.submit(ask_until_swapped) for _ in range(2)]
        asking.wait()
        model.forget("ann").save(tmp_path)
        reloaded = (line for line in process.stderr if "Now serving" in line or "private" in line)
        lines = next(reloaded), next(reloaded)
        swapped.set()
        statuses = [status for client in clients for status in client.result()]
        assert set(statuses) == {200} and "private" not in "".join(lines)
        counted = f'penchant_request_seconds_count{{route="/recommend",status="200"}} {len(statuses) + 2}.0'
        assert counted in httpx2.get(f"{address}/metrics", trust_env=False).text
        [copy] = tmp_path.glob("penchant-serve-*/*.safetensors")
        maps = [{each.path for each in child.memory_maps()} for child in psutil.Process(process.pid).children()]
        assert sum(str(copy) in paths for paths in maps) == 2
        assert not [path for paths in maps for path in paths if "libtorch" in path]
    assert not list(tmp_path.glob("penchant-serve-*"))


def test_a_damaged_model_stops_the_workers_from_starting(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"nothing")
    command = [sys.executable, "-m", "penchant", "serve", tmp_path, "--port", "0", "--workers", "2"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and done.stderr.count(f"{tmp_path / 'model.safetensors'} is not a whole") == 1


def test_sigterm_lets_a_running_request_finish(model, tmp_path):
    model.save(tmp_path)
    body = b'{"users": "ann"}'
    head = "POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nExpect: 100-continue\r\n"
    with (
        running_server(tmp_path) as (process, address),
        socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as connection,
    ):
        connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
        assert b"100 Continue" in connection.recv(100)
        process.send_signal(signal.SIGTERM)
        next(line for line in process.stderr if "Waiting for connections" in line)
        connection.sendall(body)
        assert b'"rank":10' in connection.makefile("rb").read() and process.wait() == 0
    assert not list(tmp_path.glob("penchant-serve-*"))


def test_the_manual_goes_from_an_export_to_a_server_with_rules(tmp_path, monkeypatch):
    """On a generated export, with the real one's columns and the ids that the manual names."""
    monkeypatch.chdir(tmp_path)
    rows = generate(users=200, items=130, events=6000).events().sample(frac=1, random_state=0, ignore_index=True)
    users, items = (rows[side].factorize()[0] for side in ("user", "item"))
    export = {
        "StockCode": pd.Series(items).replace(dict(enumerate(["85123A", 71053, 22834, 22804, 21733]))),
        "Description": rows["item"],
        "Quantity": rows.plays,
        "InvoiceDate": pd.Timestamp("2011-10-01") + pd.to_timedelta(rows.index // 100, "D"),
        "UnitPrice": items % 25,
        "CustomerID": pd.Series(users).replace({0: 17850, 1: 13047}).mask((rows.index >= 5900) & (rows.index % 3 > 0)),
    }
    pd.DataFrame(export).to_csv("retail.csv.gz", index=False)
    manual, names, answers = (Path(__file__).parents[2] / "docs/serving.md").read_text(), {}, []
    address = None
    with ExitStack() as servers:
        for language, code in re.findall(r"```(\w+)\n(.*?)```", manual, re.DOTALL):
            if language == "python":
                exec(code, names)
            for words in map(shlex.split, code.splitlines()) if language == "sh" else ():
                if words[0] == "curl":
                    url = words[1].replace("http://localhost:8000", address)
                    answers.append(httpx2.post(url, json=json.loads(words[-1]), trust_env=False))
                elif words[1] == "serve":
                    _, address = servers.enter_context(running_server(tmp_path / words[2], *words[3:-2]))
                else:
                    commands.app(words[1:], standalone_mode=False)
    lists = pd.read_parquet("top10.parquet").merge(pd.read_csv("products.csv"), left_on="item", right_on="StockCode")
    assert len(lists) == 10 * rows.user.nunique() and lists.price.max() == 20
    assert lists.groupby(["user", "kind"]).size().max() == 2
    assert [len(answer.json()["results"]) for answer in answers] == [5, 10, 1]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_page_works_by_keyboard_on_a_phone_and_shows_titles_as_text(model, tmp_path):
    model.save(tmp_path)
    with running_server(tmp_path, PENCHANT_TOKEN=TOKEN) as (_, address), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, errors, requested = browser.new_page(viewport={"width": 360, "height": 740}), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requested.append(request.url))
        page.goto(address)

        def column(title):
            return page.locator("section", has=page.get_by_role("heading", name=title))

        def type_in(label, text):
            page.get_by_label(label).fill(text)
            page.keyboard.press("Enter")

        type_in("token", TOKEN)
        expect(column("Items").get_by_role("link").first).to_have_text(MARKUP)
        page.keyboard.press("Tab"), page.keyboard.press("Enter")
        expect(page.locator("#heading")).to_have_text(MARKUP)
        expect(column("Similar").get_by_role("link")).to_have_text((similar := model.similar(MARKUP)).title.tolist())
        page.keyboard.press("Tab"), page.keyboard.press("Tab"), page.keyboard.press("Space")
        page.get_by_role("link", name="Recommend").press("Enter")
        visitors = model.recommend(history=[similar["item"][0]]).title.tolist()
        expect(column("Recommended").get_by_role("link")).to_have_text(visitors)
        type_in("Search", "ann")
        expect(page.locator("#heading")).to_contain_text("ann")
        column("Users").get_by_role("link").first.press("Enter")
        expect(column("Recommended").get_by_role("link")).to_have_text((best := model.recommend("ann")).title.tolist())
        expect(column("Recommended").locator("small").first).to_contain_text(
            model.explain("ann", best["item"][0]).title[0]
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 360 and not page.locator("img, b").count()
    assert not errors and all(url.startswith(address) for url in requested)
