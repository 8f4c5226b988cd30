"""Judges a cross-validation, its TTA and its ensemble, and writes its submission."""

from digit_recognizer.cli import evaluate_cv

if __name__ == "__main__":
    evaluate_cv()
