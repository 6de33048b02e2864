"""The command's entry point. With no arguments it opens the app without loading the commands."""

import sys


def main() -> None:
    if len(sys.argv) == 1 and sys.stdin.isatty() and sys.stdout.isatty():
        from birt_tui.app.main import launch

        sys.exit(launch())
    from birt_tui import cli

    cli.main()


if __name__ == "__main__":
    main()
