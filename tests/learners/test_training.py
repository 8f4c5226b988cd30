from dataclasses import replace

import numpy as np
import pytest
import torch
from fitting import TINY, fitted, rows
from torch.utils.flop_counter import FlopCounterMode
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as vision

from digit_recognizer import UserError
from digit_recognizer.core.history import Score
from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.recipe import Recipe
from digit_recognizer.core.turns import to_the_end
from digit_recognizer.learners import loop
from digit_recognizer.learners.augmentation import affine, resample, tta_warps
from digit_recognizer.learners.classifier import Classifier
from digit_recognizer.learners.isolation import isolated
from digit_recognizer.learners.optimizers import Muon, orthogonalised
from digit_recognizer.learners.sampling import Sampler
from digit_recognizer.learners.schedules import Schedule

WHOLE = torch.ones(2)


def test_quick_reaches_95_percent_from_3000_rows_in_8_epochs():
    classifier, history, _ = fitted(RECIPES["quick"].changed({"epochs": 8}), rows(0, 3000))
    images, labels = rows(3000, 4000)
    assert len(history) == 8
    assert (classifier.predict(images).argmax(1) == labels).mean() >= 0.95


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("shape", [(1, 2, 2), (3, 20, 32), (1, 64, 64)])
def test_every_recipe_takes_any_image_size(name, shape):
    images = np.random.default_rng(0).integers(256, size=(4, *shape), dtype=np.uint8)
    classifier = Classifier(RECIPES[name].changed({"epochs": 1}), shape, 3)
    classifier.adapt_to(images)
    to_the_end(loop.training(classifier, (images, np.array([0, 1, 2, 0]))))
    assert classifier.predict(images).sum(1) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("count", [33, 2])
def test_no_batch_has_a_single_row_and_a_pass_misses_none(count):
    sampler = Sampler(replace(TINY, focus=0), count, torch.device("cpu"))
    first_pass = [sampler.take(1)[0] for _ in range(TINY.steps_an_epoch(count))]
    assert {len(batch) for batch in first_pass} == {min(count, 32)}
    assert set(torch.cat(first_pass).tolist()) == set(range(count))


def test_batches_that_are_taken_together_hold_no_row_twice():
    sampler = Sampler(TINY, 300, torch.device("cpu"))
    taken = [sampler.take(32) for _ in range(9)]
    assert len(taken[0]) == 9 and all(len(rows.unique()) == rows.numel() for rows in taken)


def test_focus_draws_the_rows_that_the_network_gets_wrong():
    with isolated(0, "cpu"):
        sampler = Sampler(replace(TINY, focus_tries=0), 1280, torch.device("cpu"))
        drawn = []
        for _ in range(140):
            drawn.append(batch := sampler.take(1)[0])
            logits = torch.where(batch[:, None] < 40, -1.0, 1.0) * torch.tensor([4.0, -4.0])
            sampler.observe(batch, logits, torch.zeros(32, dtype=torch.long))
    counts = torch.cat(drawn[40:]).bincount(minlength=1280).float()
    assert counts[:40].min() == counts.max() == 10  # once in each round, and never more
    assert counts[40:].mean() < 3


def times_drawn(is_wrong):
    """Of each of 1,280 rows in 240 steps. `is_wrong` gets a batch, and how often each was drawn."""
    with isolated(0, "cpu"):
        sampler = Sampler(TINY, 1280, torch.device("cpu"))
        counts = torch.zeros(1280)
        for _ in range(240):
            counts[batch := sampler.take(1)[0]] += 1
            signs = torch.where(is_wrong(batch, counts[batch])[:, None], -1.0, 1.0)
            logits = signs * torch.tensor([4.0, -4.0])
            sampler.observe(batch, logits, torch.zeros(32, dtype=torch.long))
    return counts


def test_focus_gives_up_on_rows_that_stay_wrong_but_not_on_those_that_often_are():
    counts = times_drawn(lambda batch, times: (batch < 40) | ((batch < 80) & (times % 3 > 0)))
    assert counts[40:80].min() == 21 and counts[:40].mean() < 8


def test_focus_keeps_at_the_few_rows_that_stay_wrong_on_clean_data():
    assert times_drawn(lambda batch, times: batch < 5)[:5].tolist() == [21] * 5


def test_wrong_labels_cost_the_default_less_than_training_without_focus():
    (images, labels), (unseen, truth) = rows(0, 1000), rows(1000, 3000)
    noisy = np.where(
        np.arange(1000) < 200, np.random.default_rng(0).integers(10, size=1000), labels
    )
    recipe = RECIPES["quick"].changed({"epochs": 25, "size": 16, "layers": "16p,32p,dense64"})
    errors = [
        (
            fitted(recipe.changed(changes), (images, noisy))[0].predict(unseen).argmax(1) != truth
        ).sum()
        for changes in ({}, {"focus": 0}, {"focus_tries": 0})
    ]
    assert errors[0] <= errors[1] < errors[2]


def test_an_oblong_image_that_is_shrunk_is_turned_without_being_stretched():
    y, x = np.indices((32, 128)) - np.array([15.5, 63.5])[:, None, None]
    disc = torch.tensor(255 * (np.hypot(x, y) < 12), dtype=torch.uint8).expand(8, 1, -1, -1)
    still = dict.fromkeys(["zoom", "shift", "shear", "elastic"], 0) | {"size": 32}
    plain, turned = (
        Classifier(TINY.changed(still | {"rotate": r}), (1, 32, 128), 2).augmented(disc)
        for r in (0, 90)
    )
    assert (plain - turned).abs().sum() < 0.2 * plain.sum()


def test_a_real_tie_in_accuracy_goes_to_the_lower_loss():
    images, labels = rows(0, 1500)
    easy = images[labels < 2], labels[labels < 2]
    train, watch = (tuple(part[s] for part in easy) for s in (np.s_[30:], np.s_[:30]))
    classifier, history, kept = fitted(replace(TINY, epochs=8), train, watch)
    top = max(epoch.validation_accuracy for epoch in history)
    tied = [epoch for epoch in history if epoch.validation_accuracy == top]
    best = min(tied, key=lambda epoch: epoch.validation_loss)
    assert kept == best.number != tied[0].number
    assert -loop.validate(classifier, watch).negative_loss == pytest.approx(best.validation_loss)


def test_accuracy_outranks_loss_and_the_kept_weights_are_that_epochs(monkeypatch):
    scores, seen = iter([Score(8, -0.1), Score(9, -0.5), Score(9, -0.4), Score(9, -0.45)]), []

    def scripted(classifier, watch):
        seen.append(classifier.weights())
        return next(scores)

    monkeypatch.setattr(loop, "validate", scripted)
    classifier, _, kept = fitted(replace(TINY, epochs=4), rows(0, 64), rows(64, 74))
    assert kept == 3
    np.testing.assert_equal(classifier.weights(), seen[2])


@pytest.mark.parametrize("warmup", [0.05, 0.6])
def test_patience_anneals_before_it_stops(monkeypatch, warmup):
    monkeypatch.setattr(loop, "validate", lambda *_: Score(5, -1.0))
    recipe = replace(TINY, epochs=20, patience=2, warmup=warmup)
    _, history, _ = fitted(recipe, rows(0, 320), rows(320, 330))
    rates = [epoch.rate for epoch in history]
    assert len(history) == 5
    assert rates[2] > rates[3] > rates[4] and rates[4] < 0.06 * rates[2]


@pytest.mark.parametrize("steps", [1, 2, 3, 20, 40, 1000])
def test_one_cycle_spans_any_number_of_steps(steps):
    schedule = Schedule(replace(TINY, epochs=steps), 32)
    rates = [schedule.step()[0] for _ in range(steps)]
    assert 0 < min(rates) <= max(rates) <= 1 + 1e-9
    assert steps < 20 or (max(rates) > 0.9 and rates[-1] < 1e-4)


@pytest.mark.parametrize("anneal", ["cos", "linear"])
def test_one_cycle_is_torchs(anneal):
    schedule = Schedule(Recipe(epochs=5, anneal=anneal), 128 * 7)
    sgd = torch.optim.SGD([torch.zeros(1)], 1, 0.9)
    torchs = torch.optim.lr_scheduler.OneCycleLR(sgd, 1, 35, anneal_strategy=anneal)
    for _ in range(35):
        assert schedule.step() == pytest.approx(
            [sgd.param_groups[0][k] for k in ("lr", "momentum")]
        )
        sgd.step()
        torchs.step()


def test_a_loss_that_turns_nan_stops():
    with pytest.raises(UserError, match=r"NaN in epoch 1.*--set a lower lr"):
        fitted(replace(TINY, lr=1e30), rows(0, 300))


def test_muon_keeps_the_directions_and_evens_out_their_sizes():
    with isolated(0, "cpu"):
        gradient = torch.randn(8, 4, 3, 3) * torch.linspace(1, 4, 8)[:, None, None, None]
    weight = torch.nn.Parameter(torch.zeros(8, 4, 3, 3).to(memory_format=torch.channels_last))
    weight.grad = gradient.clone()
    with torch.no_grad():
        Muon([weight], TINY, 1).step(1, 0.9, 1)
    left, _, right = torch.linalg.svd(gradient.flatten(1), full_matrices=False)
    sizes = left.T @ -weight.detach().flatten(1) @ right.T
    assert (sizes - sizes.diag().diag()).abs().max() < 1e-3
    assert sizes.diag().min() > 0.6 and sizes.diag().max() < 1.3
    assert orthogonalised(gradient.flatten(1).T).shape == (36, 8)


@pytest.mark.parametrize("width", [28, 20])
def test_rotation_and_zoom_agree_with_torchvision(width):
    images = torch.from_numpy(rows(0, 3)[0][..., :width]).float()
    warp = affine(Recipe(rotate=25, zoom=0.25), torch.tensor([[1.0, 1, 0, 0, 0]]).T, width / 28)
    expected = vision.affine(images, -25, [0, 0], 1 / 1.25, [0, 0], InterpolationMode.BILINEAR)
    torch.testing.assert_close(
        resample(images, warp, (28, width), WHOLE), expected, atol=0.01, rtol=0
    )


def test_shift_tta_moves_by_exactly_one_pixel_each_way():
    image = torch.zeros(1, 1, 5, 7)
    image[..., 2, 3] = 1
    moved = sum(resample(image, w, (5, 7), WHOLE) for w in tta_warps(Recipe(tta="shifts"), 5, 7))
    expected = torch.nn.functional.pad(torch.ones(3, 3), (2, 2, 1, 1))
    torch.testing.assert_close((moved + image)[0, 0], expected, atol=1e-5, rtol=0)


def test_only_an_empty_border_is_cropped():
    classifier, (images, _) = Classifier(TINY, (1, 28, 28), 10), rows(0, 1000)
    classifier.adapt_to(images)
    assert (28 * classifier.view).tolist() == pytest.approx([24, 24])
    assert classifier.mean.item() == pytest.approx(images.mean())
    assert classifier.deviation.item() == pytest.approx(images.std())
    classifier.adapt_to(np.random.default_rng(0).integers(256, size=images.shape, dtype=np.uint8))
    assert classifier.view.tolist() == [1, 1]


def test_dark_ink_on_light_paper_is_augmented_like_light_on_dark():
    images, _ = rows(0, 100)
    augmented = []
    for version in (images, 255 - images):
        with isolated(0, "cpu"):
            classifier = Classifier(TINY, (1, 28, 28), 10)
            classifier.adapt_to(version)
            augmented.append(classifier.augmented(torch.from_numpy(version)))
    torch.testing.assert_close(augmented[0], 255 - augmented[1], atol=1e-3, rtol=0)


def test_batch_norm_ends_with_the_statistics_of_plain_training_rows():
    images, labels = rows(0, 200)
    classifier, _, _ = fitted(replace(TINY, size=0, crop=0), (images, labels))
    with torch.no_grad():
        features = classifier.network[:2]((torch.tensor(images) - images.mean()) / images.std())
    norm = classifier.network[2]
    torch.testing.assert_close(norm.running_var, features.var((0, 2, 3)), rtol=1e-3, atol=1e-4)
    assert norm.momentum == 0.1


@pytest.mark.parametrize("flip", [1, -1])
def test_folding_batch_norm_changes_no_output(flip):
    classifier, _, _ = fitted(replace(TINY, layers="8p,8,pool,16p,avg"), rows(0, 200))
    network, inputs = classifier.network.eval(), torch.randn(5, 1, 12, 12)
    with torch.no_grad():
        network[2].weight[0] *= flip
        torch.testing.assert_close(network.for_inference()(inputs), network(inputs))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"epoch": "3"}, "Did you mean epochs"),
        ({"epochs": "0"}, "from 1 to"),
        ({"epochs": "2.5"}, "whole number"),
        ({"lr": "nan"}, "at least 0"),
        ({"optimizer": "lion"}, "adamw or muon"),
        ({"layers": "32,wide"}, "'wide' is no layer"),
        ({"layers": "dense8,32"}, "cannot follow"),
    ],
)
def test_bad_settings_are_named(setting, message):
    with pytest.raises(UserError, match=message):
        TINY.changed(setting)


@pytest.mark.parametrize("name", ["quick", "onecycle-cnn"])
def test_multiplications_are_counted_as_torch_counts_them(name):
    classifier = Classifier(RECIPES[name], (1, 28, 28), 10).eval()
    with FlopCounterMode(display=False) as counter:
        classifier.network(torch.zeros(1, 1, *classifier.size))
    assert 2 * classifier.multiplications() == counter.get_total_flops()
