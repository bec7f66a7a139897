"""A script that serves MLflow's UI for `testbed ui`: `python ui_server.py HOST PORT`.

MLflow's UI keeps its mode in the browser's storage, with generative AI as the default, so the
first click on a run leaves the pages for model training. `mlflow server` has no option for that.
This script serves the same application with a landing page that sets the mode. The application,
its variables and the storage keys are private: if this fails, viewer.py runs `mlflow server`.
"""

import os
import sys
from pathlib import Path

_PREFERENCES = """<script>
localStorage.setItem("mlflow.workflowType_v1", '"machine_learning"');
localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true");
</script>"""


def serve_application(host: str, port: int) -> None:
    """Serve the store in MLFLOW_BACKEND_STORE_URI, with the defaults of `mlflow server`."""
    store_uri = os.environ["MLFLOW_BACKEND_STORE_URI"]
    variables = {
        "_MLFLOW_SERVER_FILE_STORE": store_uri,
        "_MLFLOW_SERVER_REGISTRY_STORE": store_uri,
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": "./mlartifacts",
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
    }
    os.environ |= variables
    import uvicorn
    from mlflow import server
    from mlflow.server.fastapi_app import app

    if unknown := variables.keys() - map(str, vars(server.constants).values()):
        raise SystemExit(f"This version of MLflow does not read {', '.join(unknown)}.")
    server.handlers.initialize_backend_stores(store_uri, store_uri, "mlflow-artifacts:/")
    page = Path(server.app.static_folder, "index.html").read_text(encoding="utf-8")
    server.app.view_functions["serve"] = lambda: page.replace("<head>", f"<head>{_PREFERENCES}", 1)
    uvicorn.run(app, host=host, port=port, access_log=False)


if __name__ == "__main__":
    serve_application(sys.argv[1], int(sys.argv[2]))
