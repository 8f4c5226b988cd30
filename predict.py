"""Writes a submission from any finished run, or labels the pictures named."""

from digit_recognizer.stages.predict import command

if __name__ == "__main__":
    command()
