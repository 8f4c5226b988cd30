"""Training one network directly, with no run folder."""

from support import TINY_SETTINGS, real_digits

from digit_recognizer.core.named_recipes import RECIPES
from digit_recognizer.core.turns import to_the_end
from digit_recognizer.learners import loop
from digit_recognizer.learners.classifier import Classifier
from digit_recognizer.learners.isolation import isolated

TINY = RECIPES["quick"].changed(TINY_SETTINGS)


def rows(start, stop):
    pixels, labels = real_digits()
    return pixels[start:stop].reshape(-1, 1, 28, 28), labels[start:stop]


def untrained(recipe, images):
    classifier = Classifier(recipe, (1, 28, 28), 10).on("cpu")
    classifier.adapt_to(images)
    return classifier


def fitted(recipe, train, watch=None):
    with isolated(0, "cpu"):
        classifier = untrained(recipe, train[0])
        return classifier, *to_the_end(loop.training(classifier, train, watch))
