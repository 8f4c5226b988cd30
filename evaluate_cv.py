"""Judges a cross-validation, its TTA and its ensemble, and writes its submission."""

from digit_recognizer.stages.evaluate_cv import command

if __name__ == "__main__":
    command()
