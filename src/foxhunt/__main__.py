"""The entry point. It imports next to nothing itself, so that Ctrl-C during start-up prints no traceback."""

import sys


def main() -> None:
    try:
        from foxhunt import cli

        cli.main()
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
