"""Trains a member for each fold and seed, and keeps their out-of-fold probabilities."""

from digit_recognizer.cli import train_cv

if __name__ == "__main__":
    train_cv()
