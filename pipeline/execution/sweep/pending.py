"""Records a sweep's request from its first moment until its plan is in the store.

Composing, importing MLflow and creating a store take seconds. If the process ends meanwhile,
`resume` finds the request here. This module imports nothing slow.
"""

import contextlib
import json
import re
import shlex
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pipeline.config.config_files import COMPONENT_GROUPS
from pipeline.core.errors import InputError
from pipeline.execution.request import Request
from pipeline.inputs.secrets.redaction import REDACTED, redact_arguments, redact_uri
from pipeline.tracking.runs import liveness

_PREFIX = ".testbed-pending-"
_REFERENCE = re.compile(r"\$\{[\w.:]+\}")
_PLUGIN_TARGET = re.compile(r"""_target_['"]?\s*[:=](?!\s*['"]?pipeline\.[\w.]+(?![\w.,]))""")


@dataclass(frozen=True)
class PendingSweep:
    """`request` has no secrets: `secret_keys` names the overrides that were left out of it."""

    id: str
    request: Request
    secret_keys: list[str]
    process_tags: dict[str, str]
    started: int  # milliseconds since the epoch

    @property
    def path(self) -> Path:
        return get_pending_path(Path.cwd(), self.id)

    def merge_request(self, resume_request: Request) -> Request:
        """Return the original request, with the overrides and store that `resume` was given."""
        given_keys = {_get_key(override) for override in resume_request.overrides}
        if missing := [key for key in self.secret_keys if key not in given_keys]:
            raise InputError(
                f"Sweep {self.id} was stopped before it was stored, and the value of {missing[0]}"
                f" is never saved: add {missing[0]}=VALUE to `testbed resume`."
            )
        overrides = [o for o in self.request.overrides if _get_key(o) not in given_keys]
        overrides += resume_request.overrides
        overrides += [f"workers={resume_request.workers}"] if resume_request.workers else []
        uri = resume_request.uri or self.request.uri
        return replace(self.request, overrides=tuple(overrides), uri=uri)


def _get_key(override: str) -> str:
    return override.partition("=")[0]


def _list_plugin_groups(request: Request) -> set[str]:
    """Return the groups in which an override or a YAML file of the user may select a plug-in."""
    texts = list(request.overrides)
    for path in (p for root in request.config_dirs for p in Path(root).glob("**/*.yaml")):
        with contextlib.suppress(OSError):
            texts.append(f"{path}\n{path.read_text('utf-8', 'replace')}")
    groups: set[str] = set()
    for text in filter(_PLUGIN_TARGET.search, texts):
        named = {group for group in COMPONENT_GROUPS if re.search(rf"\b{group}\b", text)}
        groups.update(named or COMPONENT_GROUPS)
    return groups


def _may_be_secret(override: str, plugin_groups: set[str]) -> bool:
    """Whether it may set a plug-in's option, whose type is not known before it is loaded."""
    key, _, value = override.lstrip("+").partition("=")
    group, _, option = key.partition(".")
    if group == "runs":
        words = re.findall(r"[\w.]+=[^\s]+", value)
        return any(_may_be_secret(word, plugin_groups) for word in words)
    if group not in plugin_groups or option == "_target_":
        return False
    return not _REFERENCE.fullmatch(value.strip("'\"")) if option else "{" in value


def get_pending_path(directory: Path, sweep_id: str) -> Path:
    return directory / f"{_PREFIX}{Path(sweep_id).name}.json"


@contextlib.contextmanager
def record_pending_sweep(sweep_id: str, request: Request) -> Iterator[None]:
    """Write the record. A signal leaves it; an error that the user sees removes it."""
    groups = _list_plugin_groups(request)
    unknown = {
        override: f"{_get_key(override)}={REDACTED}"
        for override in request.overrides
        if _may_be_secret(override, groups)
    }
    safe_overrides = [unknown.get(word, word) for word in redact_arguments(request.overrides)]
    pairs = list(zip(request.overrides, safe_overrides, strict=True))
    safe_request = replace(
        request,
        command=shlex.join(unknown.get(word, word) for word in shlex.split(request.command)),
        overrides=tuple(override for override, safe in pairs if override == safe),
        uri=request.uri and redact_uri(request.uri),
    )
    pending = PendingSweep(
        id=sweep_id,
        request=safe_request,
        secret_keys=[_get_key(override) for override, safe in pairs if override != safe],
        process_tags={
            "process": liveness.format_process_tag(),
            "heartbeat": liveness.format_heartbeat(),
        },
        started=time.time_ns() // 1_000_000,
    )
    path = pending.path
    _write_record(pending, path)
    try:
        yield
    except KeyboardInterrupt:
        if path.exists():  # a notebook's process outlives the interrupt
            _write_record(replace(pending, process_tags={}), path)
        raise
    except Exception:
        delete_pending_file(path)
        raise
    delete_pending_file(path)


def _write_record(pending: PendingSweep, path: Path) -> None:
    with contextlib.suppress(OSError):  # a read-only directory does not prevent a sweep
        path.write_text(json.dumps(asdict(pending)), encoding="utf-8")


def delete_pending_file(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def list_pending_sweeps() -> list[PendingSweep]:
    """Return the records in the current directory, newest first."""
    found = []
    for path in Path.cwd().glob(f"{_PREFIX}*.json"):
        with contextlib.suppress(OSError, ValueError):  # it is being written or deleted
            data = json.loads(path.read_bytes())
            found.append(PendingSweep(**data | {"request": Request(**data["request"])}))
    return sorted(found, key=lambda pending: pending.started, reverse=True)
