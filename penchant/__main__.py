"""`python -m penchant`, which is how torchrun starts the command."""

from penchant.cli import main

main()
