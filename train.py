"""Train a recommender: python train.py model=bpr data.path=plays.csv"""

from penchant.hydra_app import main

if __name__ == "__main__":
    main()
