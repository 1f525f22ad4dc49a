"""Runs the `tenon` command as `python -m tenon_cli`."""

from tenon_cli.main import main

if __name__ == "__main__":
    main(prog_name="tenon")
