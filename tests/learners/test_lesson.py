"""Flips, jitter, cutout, mixing and class weights; a user's own loss, transform and optimiser."""

import shlex
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from photos import write_album
from sklearn.utils.class_weight import compute_class_weight
from support import TINY, TINY_SETTINGS, digits, real_digits, refusal, write_competition, written_at
from torch import nn
from torch.nn import functional as F
from torchvision.transforms import v2

import digit_recognizer as dr
from digit_recognizer.core.recipe import Recipe
from digit_recognizer.learners.augmentation import augment, jittered
from digit_recognizer.learners.class_weights import class_weights
from digit_recognizer.learners.lesson import Lesson
from digit_recognizer.learners.own_code import OwnCode

pytestmark = pytest.mark.usefixtures("undrawn")

STILL = Recipe(rotate=0, zoom=0, shift=0, label_smoothing=0)
MINE = """
import torch
from torch.nn import functional as F
from torchvision.transforms import v2

def focal(logits, labels):
    losses = F.cross_entropy(logits, labels, reduction="none")
    return (1 - (-losses).exp()) ** 2 * losses

transform = v2.Compose([v2.RandomAffine(10), v2.RandomErasing()])

def rmsprop(parameters, lr):
    return torch.optim.RMSprop(parameters, lr=lr / 4)
"""


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    np.random.seed(0)


def augmented(images, **settings):
    return augment(
        images, torch.zeros(1, 1, 1), STILL.changed(settings), images.shape[2:], torch.ones(2), 1
    )


def cross_validate(**options):
    usual = {"folds": 2, "seeds": 1, "jobs": 1, **TINY_SETTINGS}
    return dr.cross_validate("data", "quick", **usual | options)


@pytest.mark.parametrize(
    ("flip", "axes"),
    [("true", [[], [2]]), ("vertical", [[], [1]]), ("both", [[], [1], [2], [1, 2]])],
)
def test_flips_are_exact_and_equally_likely(flip, axes):
    image = 255 * torch.rand(1, 6, 8)
    found = augmented(image.expand(800, -1, -1, -1), flip=flip)
    counts = [((found - image.flip(own)).abs().amax((1, 2, 3)) < 0.01).sum().item() for own in axes]
    assert sum(counts) == 800 and min(counts) > 0.8 * 800 / len(axes)


@pytest.mark.parametrize("channels", [1, 3])
def test_jitter_is_torchvisions(channels):
    images, factors = torch.rand(4, channels, 8, 8), 0.5 + torch.rand(3, 4)
    for image, own, found in zip(
        images, factors.T.tolist(), jittered(255 * images, factors), strict=True
    ):
        for name, factor in zip(("brightness", "contrast", "saturation"), own, strict=True):
            image = getattr(v2.functional, f"adjust_{name}")(image, factor)
        torch.testing.assert_close(found / 255, image, atol=1e-3, rtol=0)


def test_cutout_blanks_one_square_which_may_reach_over_the_edge():
    is_cut = augmented(torch.full((200, 1, 20, 20), 255.0), cutout=0.4)[:, 0] < 1
    heights, widths = is_cut.any(2).sum(1), is_cut.any(1).sum(1)
    assert torch.equal(is_cut.sum((1, 2)), heights * widths)
    assert (heights.min(), heights.max()) == (widths.min(), widths.max()) == (4, 8)


@pytest.mark.parametrize("settings", [{"mixup": 1}, {"cutmix": 1}, {"mixup": 0.3, "cutmix": 1}])
def test_labels_are_mixed_as_the_pixels_are(settings):
    """Image i has ink in channel i alone, so its channels' means are its true soft label."""
    lesson, logits, own_shares = (
        Lesson(STILL.changed(settings)),
        torch.randn(4, 4).requires_grad_(),
        [],
    )
    for _ in range(20):
        inputs = torch.eye(4)[:, :, None, None].repeat(1, 1, 9, 7)
        loss = lesson.take(lambda _: logits, inputs, torch.arange(4), lesson.mix(inputs))[1]
        torch.testing.assert_close(loss, F.cross_entropy(logits, inputs.mean((2, 3))))
        own_shares.append(inputs[0, 0].mean())
    assert min(own_shares) < 0.7


def test_class_weights_are_scikit_learns_and_torchs():
    labels, logits = np.repeat([0, 1, 2], [20, 5, 1]), torch.randn(26, 3).requires_grad_()
    recipe = STILL.changed({"class_weights": "balanced"})
    expected = compute_class_weight("balanced", classes=np.arange(3), y=labels)
    np.testing.assert_allclose(class_weights(recipe, labels, 3), expected, rtol=1e-6)
    loss = Lesson(recipe).on(labels, 3, "cpu").take(lambda x: x, logits, torch.tensor(labels), 1)[1]
    torch.testing.assert_close(
        loss, F.cross_entropy(logits, torch.tensor(labels), torch.tensor(expected).float())
    )
    tags = np.eye(3, dtype=bool)[labels]
    loss = Lesson(recipe).on(tags, 3, "cpu").take(lambda x: x, logits, torch.tensor(tags), 1)[1]
    odds = torch.tensor([6 / 20, 21 / 5, 25])
    torch.testing.assert_close(
        loss,
        F.binary_cross_entropy_with_logits(logits, torch.tensor(tags).float(), pos_weight=odds),
    )


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_weighted_class_is_predicted_more(backbone, is_frozen):
    pixels, labels = (array[:300] for array in real_digits())
    write_competition("data", pixels, labels % 2, test_rows=0)
    options = {"backbone": backbone, "size": 32} if is_frozen else {}
    plain, weighted = (
        cross_validate(class_weights=w, **options).oof[:, 1].mean() for w in ("none", [1, 9])
    )
    assert weighted > plain + 0.1
    assert "3 numbers for 2 classes" in refusal("train-cv", *TINY, "--set", "class_weights=1,2,3")


def test_own_code_that_equals_ours_gives_our_numbers():
    write_competition("data")
    ours = cross_validate(optimizer="adamw", label_smoothing=0.1)
    own = cross_validate(
        loss=nn.CrossEntropyLoss(label_smoothing=0.1),
        optimizer=partial(torch.optim.AdamW, betas=(0.9, 0.99), fused=True),
    )
    assert own.name != ours.name and "loss=CrossEntropyLoss" in own.command
    np.testing.assert_array_equal(own.oof, ours.oof)
    assert not np.array_equal(
        cross_validate(optimizer=torch.optim.Adagrad, cycle_momentum=True).oof, ours.oof
    )


def test_a_transform_changes_each_image_on_its_own():
    own = OwnCode.find("augment", v2.RandomHorizontalFlip())
    image = torch.arange(12, dtype=torch.uint8).view(1, 3, 4)
    lesson = Lesson(Recipe(augment=own.identity), {own.identity: own})
    found = lesson.transformed(image.expand(50, -1, -1, -1)).round()
    counts = [(found == variant).all(3).all(2).sum() for variant in (image, image.flip(2))]
    assert sum(counts) == 50 and min(counts) > 10


def test_an_objects_attributes_make_another_run():
    class Scaled(nn.Module):
        def __init__(self, scale):
            super().__init__()
            self.scale = scale

        def forward(self, logits, labels):
            return self.scale * F.cross_entropy(logits, labels)

    losses = [
        Scaled(1),
        Scaled(1),
        Scaled(2),
        v2.RandomRotation(5),
        v2.RandomRotation(5),
        v2.RandomRotation(6),
    ]
    identities = [OwnCode.find("loss", own).identity for own in losses]
    assert [identities.index(own) for own in identities] == [0, 0, 2, 3, 3, 5]


def test_from_a_file_in_workers_and_without_it_afterwards():
    write_competition("data")
    Path("mine.py").write_text(MINE)
    own = [
        "--loss",
        "mine.py:focal",
        "--augment",
        "mine.py:transform",
        "--optimizer",
        "mine.py:rmsprop",
    ]
    result = digits("train-cv", *TINY, *own, "--folds", 2, "--jobs", 2, "--run", "mine", "--json")
    assert result.json["oof_accuracy"] > 0.3
    again, before = shlex.split(dr.open_run("mine").command)[1:], written_at("mine")
    digits(*again)
    Path("mine.py").write_text(MINE.replace("** 2", "** 3"))
    assert "differs in: " in refusal(*again) and written_at("mine") == before
    Path("mine.py").unlink()
    assert "with TTA" in digits("predict", "--run", "mine", "--tta").stdout


def test_a_backbone_that_is_tuned_takes_them_too(backbone):
    write_album()
    options = {"backbone": backbone, "tune": "all", "size": 32, "epochs": 1, "folds": 2, "seeds": 1}
    changes = [{}, {"cutmix": 1}, {"augment": v2.ColorJitter(0.5)}, {"loss": nn.MultiMarginLoss}]
    assert len({dr.cross_validate("data", **options, **own).oof.tobytes() for own in changes}) == 4


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ({"loss": lambda logits, labels: logits.detach().sum()}, "no gradient"),
        ({"loss": lambda logits: logits}, "take a batch's logits and labels"),
        ({"augment": v2.Normalize([0.5], [0.5])}, "holds Normalize"),
        ({"augment": lambda image: 255 * image}, "floats from 0 to 1"),
        ({"augment": v2.MixUp(num_classes=10)}, "--set mixup"),
        ({"optimizer": lambda parameters: None}, "gave a NoneType"),
        ({"optimizer": torch.optim.SGD(nn.Linear(1, 1).parameters())}, "got a SGD"),
        ({"optimizer": torch.optim.LBFGS}, "no closure"),
        ({"loss": "focal"}, "give a file and a name"),
    ],
)
def test_code_that_cannot_work_is_refused_before_any_run_is_made(code, cause):
    write_competition("data")
    with pytest.raises(dr.UserError, match=cause):
        cross_validate(**code)
    assert not dr.runs().runs
