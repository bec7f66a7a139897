"""The `testbed` command: process-wide set-up around `cli.dispatch`."""

import gc
import io
import os
import signal
import sys
import traceback

from pipeline.cli.dispatch import run_command_line
from pipeline.inputs.secrets.redaction import redact_secrets


def main() -> int:
    if "_ARGCOMPLETE" in os.environ:
        from pipeline.cli.completion import complete_command_line

        complete_command_line()
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace", line_buffering=True)
    # Imports create a million long-lived objects, which the collector would keep traversing.
    gc.set_threshold(50_000, 20, 20)
    # Simulation threads use every core, and idle BLAS threads would spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        exit_status = run_command_line(sys.argv[1:], owns_process=True)
    except BrokenPipeError:  # as under `| head`
        os._exit(1)
    except KeyboardInterrupt as interrupt:
        print("\nStopped. `testbed resume` runs a sweep's unfinished jobs.", file=sys.stderr)
        from pipeline.inputs.input_files import delete_snapshots

        delete_snapshots()
        # A normal exit would wait for a thread that is compiling.
        os._exit(128 + next(iter(interrupt.args), signal.SIGINT))
    except Exception:
        print(redact_secrets(traceback.format_exc()), end="", file=sys.stderr)
        return 1
    gc.freeze()  # skips the interpreter's final collection
    return exit_status


if __name__ == "__main__":
    sys.exit(main())
