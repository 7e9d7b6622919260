"""Train a recommender: python train.py model=bpr data.path=plays.csv"""

from penchant.cli.startup import run_and_exit
from penchant.cli.train import main

if __name__ == "__main__":
    run_and_exit(main)
