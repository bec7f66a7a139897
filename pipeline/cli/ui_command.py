"""`testbed ui`."""

import argparse
import contextlib
from concurrent.futures import Executor
from typing import TYPE_CHECKING

from pipeline.cli import arguments as shared
from pipeline.core.errors import StoreError

if TYPE_CHECKING:
    from pipeline.tracking.store import Store
    from pipeline.tracking.ui.views import View

SUMMARY = "open a sweep's learning curves in MLflow's UI, on loopback"
EXAMPLE = "testbed ui 3f9a --port 5001"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", metavar="ID", help="default: the latest sweep")
    port_type = shared.create_integer_type(1, 65535)
    parser.add_argument("--port", type=port_type, default=5000, metavar="N", help="default: 5000")


def _query_views(store: Store, reference: str | None) -> list[View]:
    from pipeline.tracking import lookup
    from pipeline.tracking.ui import views

    store.mark_killed_runs()
    if reference is None and not lookup.list_recent_sweeps(store, 1):
        return [views.View("", "")]
    return views.prepare_views(store, lookup.find_summary(store, lookup.find_run(store, reference)))


def execute_command(arguments: argparse.Namespace, executor: Executor) -> int:
    from pipeline.tracking.ui import viewer, views

    store_executor = shared.build_request(arguments).open_store(executor)
    address = store_executor.address
    base_url = address.base_url if address.is_server else f"http://{viewer.HOST}:{arguments.port}"
    links = views.format_links(base_url, store_executor.execute_query(_query_views, arguments.id))
    executor.shutdown()
    if address.is_server:
        print("The tracking server has its own UI:", *links, sep="\n")
        return 0
    viewer.check_port_available(arguments.port)
    with contextlib.suppress(KeyboardInterrupt), viewer.serve_ui(address, arguments.port) as server:
        print("MLflow's UI is ready. Ctrl-C stops it.", *links, sep="\n", flush=True)
        server.wait()
        raise StoreError("MLflow's UI stopped unexpectedly.")
    return 0
