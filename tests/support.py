"""Small inputs that several test files share."""

import numpy as np
import scipy.sparse
import torch
from lightning import Trainer

from penchant.datamodules.data.interactions import Interactions
from penchant.kernels import Sparse
from penchant.training.config import RunConfig


def sparse(mask):
    mask = torch.as_tensor(mask, dtype=torch.bool)
    return Sparse.from_counts(mask.sum(1), mask.nonzero()[:, 1].int())


def interactions(values):
    """Of a dense table, in which 0 is no entry."""
    values = torch.as_tensor(values).float()
    return Interactions(sparse(values != 0), values[values != 0], None, values.shape[1])


def plays(users=30, items=20, density=0.3, seed=0):
    random = np.random.default_rng(seed)
    counts = random.integers(1, 6, (users, items)) * (random.random((users, items)) < density)
    return scipy.sparse.csr_matrix(counts.astype(np.float32))


def dataset(source, model="ials", **settings):
    run_config = RunConfig.from_keywords(model, {"path": source, **settings})
    return run_config.dataset()


def untrained(name, source, **settings):
    run_config = RunConfig.from_keywords(name, {"path": source, **settings})
    model = run_config.model.attach(run_config.dataset().everything())
    model.initialize()
    model.trainer = Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    return model


def loader(model):
    return model.datamodule.loader(model.data, **model.loader_options())


def pairs(data):
    return set(zip(data.seen.rows.tolist(), data.seen.indices.tolist(), strict=True))


def same_weights(first, second):
    ours, theirs = first.model.state_dict(), second.model.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)
