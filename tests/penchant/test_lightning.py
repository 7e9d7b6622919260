"""The models under a stock Trainer, as a Lightning user would run them."""

import lightning
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch.nn.functional import logsigmoid

import penchant
from penchant import models
from penchant.datamodules import PairsDataModule, RatingsDataModule, TriplesDataModule
from tests.support import same_weights

pytestmark = pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
QUIET = {"accelerator": "cpu", "logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def fitted(model, data, **settings):
    torch.manual_seed(0)
    trainer = lightning.Trainer(**QUIET | {"max_epochs": 2} | settings)
    trainer.fit(model, datamodule=data)
    return trainer


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (models.BPR, {"factors": 8}),
        (models.ImplicitALS, {"factors": 8}),
        (models.Softmax, {"factors": 8}),
        (models.ItemKNN, {}),
        (models.ALS, {"factors": 8}),
        (models.Content, {}),
        (models.CollaborativeFiltering, {"factors": 8}),
        (models.Logistic, {"factors": 8, "given_features": False}),
        (models.SVDFeature, {"factors": 8}),
        (models.Bayes, {"factors": 4, "samples": 4}),
    ],
)
def test_fit_test_predict_load_and_save(kind, settings, ratings, service, tmp_path):
    model = kind(**settings)
    labels = {"min_value": 3.5} if model.feedback == "labels" else {}
    data = kind.datamodule(ratings, split="last", items=service.item_table(), **labels)
    metric = {"implicit": "ndcg@10", "ratings": "rmse", "labels": "log_loss"}[model.feedback]
    watch = {"monitor": f"val/{metric}", "mode": "max" if model.feedback == "implicit" else "min"}
    checkpoint = ModelCheckpoint(tmp_path, save_last=True, **watch)
    stock = {"callbacks": [EarlyStopping(**watch), checkpoint], "logger": CSVLogger(tmp_path)}
    trainer = fitted(model, data, max_epochs=3, enable_checkpointing=True, enable_progress_bar=True, **stock)
    assert pd.read_csv(tmp_path / "lightning_logs/version_0/metrics.csv")[f"val/{metric}"].count() >= 1

    [tested] = trainer.test(model, datamodule=data, ckpt_path="best")
    loaded = kind.load_from_checkpoint(checkpoint.best_model_path, weights_only=True)
    assert lightning.Trainer(**QUIET).test(loaded, datamodule=data) == [pytest.approx(tested)]
    assert 0 < tested[f"test/{metric}"] < 2

    penchant.Recommender.from_model(loaded).save(tmp_path / "model.safetensors")
    served, [predicted] = penchant.load(tmp_path).recommend("ann"), trainer.predict(model, datamodule=data)
    assert predicted[predicted.user == "ann"]["item"].tolist() == served["item"].tolist()


@pytest.mark.parametrize("optimizer", ["fused", "adam"])
def test_a_scheduler_drives_the_rate(optimizer, listens, tmp_path):
    class Frozen(models.BPR):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: float(epoch == 0))]

    short, long = (Frozen(factors=8, optimizer=optimizer, averaging=False) for _ in range(2))
    fitted(short, TriplesDataModule(listens), max_epochs=1)
    watched = {"callbacks": [LearningRateMonitor()], "logger": CSVLogger(tmp_path)}
    assert fitted(long, TriplesDataModule(listens), max_epochs=3, **watched).global_step >= 3
    torch.testing.assert_close(short.state_dict(), long.state_dict())


@pytest.mark.parametrize(
    "option", [{"gradient_clip_val": 1e-3}, {"accumulate_grad_batches": 2}, {"precision": "bf16-mixed"}]
)
def test_gradient_options_act_on_autograd_and_are_refused_for_a_kernel(option, listens):
    plain, changed = (models.Softmax(factors=8, optimizer="sgd") for _ in range(2))
    fitted(plain, PairsDataModule(listens))
    fitted(changed, PairsDataModule(listens), **option)
    assert changed.item_factors.isfinite().all() and not torch.equal(plain.item_factors, changed.item_factors)
    with pytest.raises(penchant.InputError, match=next(iter(option))):
        fitted(models.BPR(factors=8), TriplesDataModule(listens), **option)


def test_fast_dev_run_takes_one_step(ratings):
    assert (
        fitted(models.SVDFeature(factors=8, terms=[]), RatingsDataModule(ratings), fast_dev_run=True).global_step == 1
    )


def test_the_wrong_datamodule_is_named(listens):
    with pytest.raises(penchant.InputError, match="PairsDataModule"):
        fitted(models.ImplicitALS(), TriplesDataModule(listens))


class Squared(models.BPR):
    def loss(self, batch):
        return (1 - self.score(batch.users, batch.positives)).square().sum()


class Shifted(models.BPR, name="shifted"):
    def score(self, users, items):
        return super().score(users, items) + items / 100


def test_a_subclass_trains_on_its_own_loss_and_loads_as_itself(listens, tmp_path):
    model = penchant.fit(Squared, listens, factors=8, epochs=20, learning_rate=0.05)
    assert model.predict(listens).score.mean() == pytest.approx(1, abs=0.05)
    assert model.metrics["settings"]["sampler"] == "uniform"  # the parent's default
    model.save(tmp_path)
    assert type(penchant.load(tmp_path).model) is Squared
    with pytest.raises(penchant.InputError, match="no fused kernel"):
        Squared(optimizer="fused")


def test_a_subclass_is_ranked_by_its_own_score(listens):
    model = penchant.fit(Shifted, listens, factors=8, epochs=1)
    lists = model.recommend("ann")
    assert lists.score.tolist() == pytest.approx(model.predict(lists[["user", "item"]]).score.tolist(), abs=1e-5)
    assert lists.score.min() > 2


def test_the_old_constructor_gets_the_upgrade_step():
    with pytest.raises(penchant.InputError, match=r"def build\(self\)"):

        class Old(penchant.Model, name="old"):
            def __init__(self, data, settings):
                super().__init__(data, settings)


class Counting(penchant.Model, name="counting"):
    """Its buffer counts the epochs."""

    patience = 2

    def build(self):
        self.biases = torch.nn.Parameter(torch.zeros(self.data.item_count))
        self.register_buffer("epochs", torch.tensor(0))

    def on_train_epoch_start(self):
        super().on_train_epoch_start()
        self.epochs += 1

    def score(self, users, items):
        return self.biases[items]

    def loss(self, batch):
        return -logsigmoid(self.biases[batch.positives] - self.biases[batch.negatives[:, 0]]).sum()


def test_the_best_epoch_is_restored_with_its_buffers(listens):
    model = penchant.fit(Counting, listens, refit=False)
    assert model.model.epochs == model.metrics["epochs"]


def test_averaging_ials_averages_tables_in_one_rotation(listens):
    plain, averaged = (penchant.fit("ials", listens, factors=8, epochs=30, averaging=each) for each in (False, True))
    assert not same_weights(plain, averaged)
    assert (plain.predict(listens).score - averaged.predict(listens).score).abs().mean() < 0.01


class Hinge(models.FactorModel):
    def loss(self, batch):
        gap = self.score(batch.users, batch.positives) - self.score(batch.users, batch.negatives[:, 0])
        return (1 - gap).relu().sum()

    def on_train_epoch_start(self):
        """Lightning's users replace hooks without calling the parent's."""


def test_a_model_from_a_checkpoint_knows_its_epochs(listens, tmp_path):
    every = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    fitted(Hinge(factors=4), TriplesDataModule(listens), max_epochs=3, enable_checkpointing=True, callbacks=[every])
    loaded = Hinge.load_from_checkpoint(tmp_path / "epoch=1.ckpt")
    assert penchant.Recommender.from_model(loaded).metrics["epochs"] == 2


def test_a_run_takes_a_plateau_schedule_on_the_loss_and_refuses_one_on_validation(listens):
    class Plateau(Hinge):
        def configure_optimizers(self):
            optimizer = super().configure_optimizers()
            schedules.append(torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer))
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedules[-1], "monitor": monitor}}

    schedules, monitor = [], "train/loss"
    penchant.fit(Plateau, listens, factors=4, epochs=2)
    assert schedules[0].last_epoch == 2
    monitor = "val/ndcg@10"
    with pytest.raises(penchant.InputError, match="train/loss"):
        penchant.fit(Plateau, listens, factors=4)


def test_fold_in_cannot_overwrite_trained_users_through_an_unlisted_table(listens):
    class Unlisted(Hinge):
        user_tables = ()

        def fold_in(self, new_users):
            new_users.user_factors.fill_(1)

    model = penchant.fit(Unlisted, listens, factors=4, epochs=1)
    with pytest.raises(penchant.InputError, match=r"user_factors.*Unlisted\.user_tables"):
        model.recommend(history=model.recommend("ann", k=2)["item"].tolist())
