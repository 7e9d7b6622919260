"""Train a recommender: python train.py model=bpr data.path=plays.csv"""

from penchant.hydra_app import main
from penchant.startup import run_and_exit

if __name__ == "__main__":
    run_and_exit(main)
