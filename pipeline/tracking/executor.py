"""Executes store operations in the background, in submission order, while the caller simulates."""

import contextlib
import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import IO, Concatenate

from pipeline.tracking.address import Address
from pipeline.tracking.backends.artifacts import find_local_directory
from pipeline.tracking.backends.connection import load_mlflow, translate_errors
from pipeline.tracking.record import Record, UndeliveredRecord
from pipeline.tracking.runs.encoding import count_array_bytes
from pipeline.tracking.store import Store, StoredRun

_MAX_TRANSFER_BYTES = 32 * 2**20

_local = threading.local()


@contextlib.contextmanager
def start_worker(uses_process: bool = False) -> Iterator[Executor]:
    """Yield an executor with one worker. On exit, cancel the tasks that nobody has waited for.

    Args:
        uses_process: MLflow's import and ORM hold the GIL. Set it only before any thread exists.
    """
    processes = []
    if uses_process:
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        executor: Executor = ProcessPoolExecutor(1, context, _initialize_process)
        executor.submit(gc.freeze)  # the first task starts the process
        processes = multiprocessing.active_children()
    else:
        # MLflow's pooled connections would outlive a deleted or moved database.
        os.environ.setdefault("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
        executor = ThreadPoolExecutor(1)
    try:
        yield executor
    finally:
        for process in processes:
            process.kill()
        executor.shutdown(wait=uses_process, cancel_futures=True)


@dataclass(frozen=True)
class StoreExecutor:
    """Calls functions in the one worker of `executor`, with the open Store as first argument."""

    address: Address
    executor: Executor

    def submit_operation[**P, T](
        self, operation: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        return self.executor.submit(_call_operation, self.address, operation, *args, **kwargs)

    def execute_query[**P, T](
        self, operation: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return self.submit_operation(operation, *args, **kwargs).result()

    def submit_record(
        self,
        record: Record,
        deliver: Callable[[Store, Record], UndeliveredRecord | None] = Store.deliver_record,
    ) -> Future[UndeliveredRecord | None]:
        """Submit `deliver` for a record that has ended."""
        is_process = isinstance(self.executor, ProcessPoolExecutor)
        if not is_process or count_array_bytes(record.files) < _MAX_TRANSFER_BYTES:
            return self.submit_operation(deliver, record)
        # Sending it to the store's process would hold four copies of its arrays in memory.
        run_id = self.execute_query(Store.get_open_run_id, record.key)
        delivery = Future[UndeliveredRecord | None]()
        delivery.set_result(deliver(Store(self.address), replace(record, run_id=run_id)))
        self.submit_operation(Store.release_run, record.key)
        return delivery

    def preload_mlflow(self) -> None:
        """Start the import that saving a model needs. A thread would compete with the caller."""
        if isinstance(self.executor, ProcessPoolExecutor):
            self.executor.submit(_import_mlflow)

    def open_artifact(self, run: StoredRun, name: str) -> IO[bytes]:
        if find_local_directory(self.address, run.artifact_uri):  # needs no connection
            with translate_errors(self.address):
                return Store(self.address).open_artifact(run, name)
        return io.BytesIO(self.execute_query(Store.read_artifact, run, name))

    def read_artifact(self, run: StoredRun, name: str) -> bytes:
        with self.open_artifact(run, name) as file:
            return file.read()


def _call_operation[**P, T](
    address: Address, call: Callable[Concatenate[Store, P], T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    if getattr(_local, "address", None) != address:
        _local.store, _local.address = Store(address), address
    with translate_errors(address):
        return call(_local.store, *args, **kwargs)


def _import_mlflow() -> None:
    load_mlflow()  # a module cannot be pickled as a result


def _initialize_process() -> None:
    """Ignore signals to the process group, so that they can be recorded; exit with the parent."""

    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
