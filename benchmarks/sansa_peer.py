"""SANSA's side of benchmarks/ease.py: python sansa_peer.py TRAIN.npz LISTS.npy L2 DENSITY

SANSA needs scikit-sparse below 0.5, so this runs in an environment of its own. It prints the seconds of the fit.
"""

import sys
from time import perf_counter

import numpy as np
import sansa
from scipy.sparse import csr_matrix, load_npz


def fitted(train, l2, density):
    inverter = sansa.UMRUnitLowerTriangleInverterConfig(scans=1, finetune_steps=5)
    return sansa.SANSA(sansa.SANSAConfig(l2, density, sansa.ICFGramianFactorizerConfig(), inverter)).fit(train)


if __name__ == "__main__":
    train, l2, density = csr_matrix(load_npz(sys.argv[1])), float(sys.argv[3]), float(sys.argv[4])
    fitted(train[:500, :500], l2, 0.05)  # compiles its kernels
    start = perf_counter()
    model = fitted(train, l2, density)
    print(perf_counter() - start)
    lists = []
    for first in range(0, train.shape[0], 500):
        histories = train[first : first + 500]
        scores = model.forward(histories).toarray()
        scores[histories.nonzero()] = -np.inf
        best = np.argpartition(-scores, 20)[:, :20]
        lists.append(np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1))
    np.save(sys.argv[2], np.vstack(lists))
