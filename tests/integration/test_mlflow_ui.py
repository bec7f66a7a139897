"""MLflow's UI in a real Chromium, opened through the links that `testbed ui` prints."""

# ruff: noqa: F811

import signal
import socket

import pytest
import requests
from playwright.sync_api import expect

from pipeline import api
from pipeline.figures.styles import get_run_color
from pipeline.tracking import lookup
from pipeline.tracking.record import Record
from pipeline.tracking.ui import viewer, views
from tests.browser import page  # noqa: F401
from tests.commands import run_in_process
from tests.helpers import (
    find_free_port,
    finish_command,
    is_listening,
    open_store,
    start_command,
    wait_until,
)

MARKUP = "*a* <b>x</b> [link](http://x) :smile: @me | `c` &amp;"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A store that was moved after two sweeps."""
    original = tmp_path_factory.mktemp("original")
    options = "replicates=4 compile=false"
    run_in_process(
        f"run -m 'agent.epsilon=range(0,0.29,0.02)' steps=50 {options} tracking.name=fifteen",
        original,
    )
    tasks = "env=frozenlake,cliffwalking agent=q_learning,sarsa episodes=10"
    run_in_process(f"run -m {tasks} {options} tracking.name=two", original)
    return original.rename(original.with_name("moved\\store"))


@pytest.fixture(scope="module")
def printed_links(directory):
    """The links to the two-environment sweep, with the server running."""
    port = find_free_port()
    server = start_command(f"ui two --port {port}", directory)
    try:
        assert "ready" in server.stdout.readline()
        yield [server.stdout.readline().split()[-1] for _ in range(3)]
    finally:
        server.send_signal(signal.SIGINT)
        finish_command(server)
    assert not is_listening(port)


@pytest.fixture
def base_url(printed_links):
    return printed_links[0].partition("/#")[0]


def assert_first_chart(page, url, title, color_indices):
    """The first chart is fully visible, and has a line for each of these palette colors."""
    page.set_viewport_size({"width": 1440, "height": 900})
    page.goto("about:blank")
    page.goto(url)
    chart = page.locator("[data-testid=experiment-view-compare-runs-card]").first
    expect(chart.get_by_role("heading", name=title, exact=True)).to_be_visible()
    expect(chart).to_be_in_viewport(ratio=1)
    expected = {f"rgb{tuple(bytes.fromhex(get_run_color(index)[1:]))}" for index in color_indices}
    lines = chart.locator(".scatterlayer path.js-line")
    # Each run has a faint raw line under its smoothed one.
    expect(lines).to_have_count(2 * len(color_indices))
    assert set(lines.evaluate_all("lines => lines.map(line => line.style.stroke)")) == expected


def open_verdict(page):
    """Follow the experiment's description to the summary run of its latest sweep."""
    path = page.get_by_role("link", name="verdict").first.get_attribute("href")
    page.goto(page.url.partition("#")[0] + path)


def test_a_sweep_of_fifteen_runs_opens_on_all_its_curves(page, directory, base_url, tmp_path):
    store = open_store(directory)
    summary = lookup.find_run(store, "fifteen")
    (link,) = views.format_links(base_url, views.prepare_views(store, summary))
    assert_first_chart(page, link, "reward", range(15))
    page.screenshot(path=tmp_path / "fifteen.png")
    runs = lookup.list_members(store, summary)
    scores = {run.name: run.metrics["final_reward"] for run in runs}
    shown = [scores[name] for name in page.get_by_role("link", name="epsilon=").all_inner_texts()]
    assert len(shown) > 9 and shown == sorted(scores.values(), reverse=True)[: len(shown)]

    page.get_by_role("link", name="epsilon=").first.click()
    expect(page.get_by_text("4 replicates of 50 steps")).to_be_visible()
    expect(page.get_by_text("Evaluation runs")).to_have_count(0)  # the menu for generative AI

    page.goto(link)
    open_verdict(page)
    verdict = api.compare("fifteen", uri=store.address.uri).verdict.splitlines()[1]
    expect(page.get_by_text(verdict)).to_be_in_viewport()
    page.screenshot(path=tmp_path / "summary.png")
    page.goto(f"{base_url}/{page.get_by_role('link', name='Report').get_attribute('href')}")
    expect(page.frame_locator("iframe").get_by_text("epsilon=0.28").first).to_be_attached()
    expect(page.frame_locator("iframe").locator(".legend button")).to_have_count(15)


def test_a_sweep_over_two_environments_has_a_view_of_each(page, printed_links, tmp_path):
    for link, run_count in zip(printed_links, [4, 2, 2], strict=True):
        # As in the report, an agent has one color in both environments.
        assert_first_chart(page, link, "reward", [0, 1] * (run_count // 2))
    page.screenshot(path=tmp_path / "cliffwalking.png")
    open_verdict(page)
    expect(page.locator("p strong").filter(has_text="episodes")).to_have_count(2)
    expect(page.get_by_role("cell", name="sarsa")).to_have_count(2)


def test_a_running_sweep_opens_on_its_live_metrics(page, directory, base_url):
    store, tags = open_store(directory), {"sweep": "ab", "purpose": "sweep", "format_version": "2"}
    store.write_record(Record("live", "summary", tags | {"kind": "summary"}))
    tags |= {"kind": "run", "job": "0", "mlflow.runColor": get_run_color(0)}
    record = Record("live", "n=1", tags)
    store.begin_run(record)
    for step in 10, 20:
        store.log_live_metrics(record.key, step, {"progress": step / 50, "reward": step})
    (link,) = views.format_links(base_url, views.prepare_views(store, lookup.find_run(store, None)))
    assert_first_chart(page, link, "live/reward", [0])


def test_a_label_stays_text_in_a_description(page, directory, base_url):
    store = open_store(directory)
    api.run(
        f"label='{MARKUP}'",
        "replicates=2",
        "steps=5",
        "compile=false",
        "tracking.experiment=markup",
        uri=store.address.uri,
    )
    summary = lookup.find_run(store, None)
    page.goto(f"{base_url}/#/experiments/{summary.experiment_id}/runs/{summary.id}")
    expect(page.get_by_role("cell", name=MARKUP, exact=True)).to_be_attached()


def test_the_server_keeps_mlflows_host_check(base_url):
    response = requests.get(base_url, headers={"Host": "rebound.example"}, timeout=60)
    assert response.status_code == 403


def test_a_busy_port_is_named(directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"Port {port} is busy" in run_in_process(f"ui two --port {port}", directory, 2)


def test_mlflows_own_server_replaces_a_script_that_fails(tmp_path, monkeypatch):
    (tmp_path / "ui_server.py").write_text("from mlflow_of_another_version import app")
    monkeypatch.setattr(viewer, "__file__", str(tmp_path / "viewer.py"))
    store, port = open_store(tmp_path / "store"), find_free_port()
    experiment_id = store.get_experiment_id("mine")
    with viewer.serve_ui(store.address, port):
        url = f"http://{viewer.HOST}:{port}/api/2.0/mlflow/experiments/get"
        assert "mine" in requests.get(url, {"experiment_id": experiment_id}).text
    wait_until(lambda: not is_listening(port), "the server's end")
