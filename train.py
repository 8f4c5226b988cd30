"""Trains one model on a 90/10 split, or on all rows."""

from digit_recognizer.cli import train

if __name__ == "__main__":
    train()
