"""Exports sweeps to an archive, and imports archives."""

from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.execution.request import Request
from pipeline.tracking.archive.exporting import export_sweeps
from pipeline.tracking.archive.importing import ImportedSweep, import_archive
from pipeline.tracking.archive.manifest import Manifest, validate_archive
from pipeline.tracking.executor import StoreExecutor


def export_archive(
    references: Sequence[str], out: str | Path, request: Request, executor: Executor
) -> Manifest:
    request.reject_overrides()
    path = Path(out).expanduser().resolve()
    if path.suffix.lower() != ".zip" or path.is_dir():
        raise InputError(f"--out {out} must name a .zip file.")
    if path.exists():
        raise InputError(f"--out {out} already exists: delete it, or choose another name.")
    if not references:
        raise InputError("Give the id or name of a sweep to export.")
    return request.open_store(executor).execute_query(export_sweeps, references, path)


def import_archives(
    paths: Sequence[str | Path], request: Request, executor: Executor
) -> list[ImportedSweep]:
    """Validate all the archives before the store is opened, and then import each."""
    request.reject_overrides()
    files = [Path(path).expanduser().absolute() for path in paths]
    manifests = list(map(validate_archive, files))
    store_executor = StoreExecutor(request.resolve_address(), executor)
    return [
        sweep
        for file, manifest in zip(files, manifests, strict=True)
        for sweep in store_executor.execute_query(import_archive, file, manifest)
    ]
