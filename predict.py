"""Writes a submission from any finished run."""

from digit_recognizer.stages.predict import command

if __name__ == "__main__":
    command()
