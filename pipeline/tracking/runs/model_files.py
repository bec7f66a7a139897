"""Writes a model directory in MLflow's documented `python_function` format.

`mlflow.pyfunc.save_model` would do the same, but importing MLflow takes seconds.
"""

import json
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pipeline.core.arrays import Array


def describe_tensor(example: Array) -> list[dict[str, Any]]:
    """Return the signature of a batch of arrays like `example`."""
    spec = {"dtype": example.dtype.name, "shape": [-1, *example.shape]}
    return [{"type": "tensor", "tensor-spec": spec}]


def write_model_directory(
    directory: Path,
    loader: tuple[str, bytes],
    arrays: Mapping[str, Array],
    signature: Mapping[str, Any],
    packages: list[str],
) -> None:
    """Create `directory`.

    Args:
        loader: The name and source of the module that defines `_load_pyfunc`.
        arrays: Saved as the .npz file whose path the loader receives.
        signature: The entries `outputs` and optionally `params`.
        packages: What the loader imports.
    """
    module, source = loader
    for name in "code", "data":
        (directory / name).mkdir(parents=True)
    (directory / f"code/{module}.py").write_bytes(source)
    np.savez(directory / "data/weights.npz", allow_pickle=False, **arrays)
    python_version, mlflow_version = platform.python_version(), version("mlflow")
    requirements = [f"mlflow=={mlflow_version}", *packages]
    (directory / "requirements.txt").write_text("\n".join(requirements), encoding="utf-8")
    flavor = {
        "loader_module": module,
        "code": "code",
        "data": "data/weights.npz",
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
        "python_version": python_version,
    }
    documents = {
        "MLmodel": {
            "flavors": {"python_function": flavor},
            "mlflow_version": mlflow_version,
            "signature": {key: json.dumps(value) for key, value in signature.items()},
        },
        "conda.yaml": {
            "name": "mlflow-env",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python_version}", "pip", {"pip": requirements}],
        },
        "python_env.yaml": {
            "python": python_version,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
    }
    for name, document in documents.items():
        (directory / name).write_text(yaml.safe_dump(document), encoding="utf-8")
