"""Loads and checks the data, and previews the augmentation."""

from digit_recognizer.stages.data import command

if __name__ == "__main__":
    command()
