"""Trains a member for each fold and seed, and keeps their out-of-fold probabilities."""

from digit_recognizer.stages.train_cv import command

if __name__ == "__main__":
    command()
