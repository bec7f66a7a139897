"""What a command or an API call asks for. `--help` imports this, so it imports nothing slow."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline.config.targets import CONF
from pipeline.core.errors import InputError
from pipeline.tracking.address import Address

if TYPE_CHECKING:
    from pipeline.tracking.executor import StoreExecutor


@dataclass(frozen=True)
class Request:
    """The arguments that commands share.

    Attributes:
        command: The equivalent command line, without secrets.
        overrides: Hydra overrides, other than `tracking.uri`.
        config_dirs: The user's directory of YAML files, if there is one.
        trust: Whether a stored config may import any module.
        workers: Replaces `workers` in stored configs.
    """

    command: str = ""
    overrides: tuple[str, ...] = field(default=(), repr=False)
    uri: str | None = field(default=None, repr=False)
    config_dirs: tuple[str, ...] = ()
    config_name: str = "config"
    multirun: bool = False
    confirm: bool = False
    trust: bool = False
    workers: int | None = None

    def reject_overrides(self) -> None:
        if self.overrides:
            key = self.overrides[0].partition("=")[0]
            raise InputError(f"{key} does not apply to this command. Allowed: tracking.uri.")

    def resolve_address(self) -> Address:
        """Return the store of a command that composes no config."""
        if self.uri:
            return Address.from_uri(self.uri)
        import yaml

        paths = (directory / "config.yaml" for directory in (*map(Path, self.config_dirs), CONF))
        primary = yaml.load(next(filter(Path.is_file, paths)).read_bytes(), yaml.CSafeLoader)
        return Address.from_uri((primary or {}).get("tracking", {}).get("uri"))

    def resolve_existing_address(self) -> Address:
        address = self.resolve_address()
        if address.database_path and not address.database_path.exists():
            raise InputError(
                f"There is no store at {address.database_path}: start a sweep with `testbed run`,"
                " or name the store with --uri."
            )
        return address

    def open_store(self, executor: Executor) -> StoreExecutor:
        """Return the existing store of a command that takes no overrides."""
        from pipeline.tracking.executor import StoreExecutor

        self.reject_overrides()
        return StoreExecutor(self.resolve_existing_address(), executor)


def create_request(
    command: str = "",
    overrides: Sequence[str] = (),
    uri: str | None = None,
    config_dir: str | Path | None = None,
    **fields: Any,
) -> Request:
    """Build a Request. `tracking.uri=` is taken out of `overrides`, so Hydra never prints it."""
    remaining = []
    for override in overrides:
        key, _, value = override.partition("=")
        if key.lstrip("+") == "tracking.uri" and not value.startswith("${"):
            uri = uri if value == "null" else value.strip("'\"")
        else:
            remaining.append(override)
    return Request(command, tuple(remaining), uri, _resolve_config_dirs(config_dir), **fields)


def _resolve_config_dirs(config_dir: str | Path | None) -> tuple[str, ...]:
    directory = Path(config_dir or "conf").expanduser().resolve()
    if config_dir and not directory.is_dir():
        raise InputError(f"--config-dir {config_dir} is not a directory.")
    if not directory.is_dir() or directory == CONF:
        return ()
    # A relative path stays valid when the project is moved.
    is_inside = directory.is_relative_to(Path.cwd())
    return (str(directory.relative_to(Path.cwd()) if is_inside else directory),)
