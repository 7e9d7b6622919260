"""The `penchant` command, and `python -m penchant`, which is how torchrun starts it."""

from penchant.cli import commands
from penchant.cli.startup import run_and_exit


def main() -> None:
    run_and_exit(commands.main)


if __name__ == "__main__":
    main()
