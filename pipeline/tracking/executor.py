"""Executes store operations in the background, in submission order, while the caller simulates."""

import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from typing import IO, Any, Concatenate

from pipeline.tracking.address import Address
from pipeline.tracking.backends.artifacts import find_local_directory
from pipeline.tracking.backends.connection import translate_errors
from pipeline.tracking.record import Record, UndeliveredRecord
from pipeline.tracking.runs.encoding import count_array_bytes
from pipeline.tracking.store import Store, StoredRun

_MAX_TRANSFER_BYTES = 32 * 2**20

_local = threading.local()


class StoreExecutor:
    """Calls functions with the open Store as their first argument. Set `address` first."""

    address: Address

    def __init__(self, executor: Executor | None = None) -> None:
        self.executor = executor or ThreadPoolExecutor(1)
        self._processes: list[Any] = []

    @classmethod
    def start_process(cls) -> StoreExecutor:
        """MLflow's import and ORM hold the GIL. Call this before any thread exists."""
        context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        store_executor = cls(ProcessPoolExecutor(1, context, _initialize_process))
        store_executor.executor.submit(gc.freeze)  # the first task starts the process
        store_executor._processes = multiprocessing.active_children()
        return store_executor

    def close(self) -> None:
        """Cancel the operations that no caller has waited for."""
        for process in self._processes:
            process.kill()
        self.executor.shutdown(wait=bool(self._processes), cancel_futures=True)

    def submit_operation[**P, T](
        self, operation: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        return self.executor.submit(_call_operation, self.address, operation, args, kwargs)

    def execute_query[**P, T](
        self, operation: Callable[Concatenate[Store, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return self.submit_operation(operation, *args, **kwargs).result()

    def submit_record(self, record: Record) -> Future[UndeliveredRecord | None]:
        """Submit `Store.deliver_record` for a record that has ended."""
        if not self._processes or count_array_bytes(record.files) < _MAX_TRANSFER_BYTES:
            return self.submit_operation(Store.deliver_record, record)
        # Sending it to the store's process would hold four copies of its arrays in memory.
        run_id = self.execute_query(Store.get_open_run_id, record.key)
        delivery = Future[UndeliveredRecord | None]()
        delivery.set_result(Store(self.address).deliver_record(replace(record, run_id=run_id)))
        self.submit_operation(Store.release_run, record.key)
        return delivery

    def open_artifact(self, run: StoredRun, name: str) -> IO[bytes]:
        if find_local_directory(self.address, run.artifact_uri):  # needs no connection
            with translate_errors(self.address):
                return Store(self.address).open_artifact(run, name)
        return io.BytesIO(self.execute_query(Store.read_artifact, run, name))

    def read_artifact(self, run: StoredRun, name: str) -> bytes:
        with self.open_artifact(run, name) as file:
            return file.read()


def _call_operation(address: Address, operation: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    if getattr(_local, "address", None) != address:
        _local.store, _local.address = Store(address), address
    with translate_errors(address):
        return operation(_local.store, *args, **kwargs)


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
