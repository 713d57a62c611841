"""The entry point. It imports next to nothing itself, so that Ctrl-C during start-up prints no traceback."""

import gc
import io
import sys


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Importing and tracing make millions of objects that live on, and looking through them all takes seconds.
    gc.set_threshold(100_000, 20, 20)
    # While one thread traces, the others would wait 5 ms for the interpreter after each call into NumPy or JAX.
    sys.setswitchinterval(5e-4)
    try:
        from foxhunt import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()  # Or Python would look through them all as it exits.


if __name__ == "__main__":
    main()
