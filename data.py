"""Loads and checks the data, and previews the augmentation."""

from digit_recognizer.cli import data

if __name__ == "__main__":
    data()
