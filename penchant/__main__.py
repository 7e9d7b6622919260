"""The `penchant` command, and `python -m penchant`, which is how torchrun starts it."""

from penchant import cli
from penchant.startup import run_and_exit


def main() -> None:
    run_and_exit(cli.main)


if __name__ == "__main__":
    main()
