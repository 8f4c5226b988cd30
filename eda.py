"""Explores the data: balance, pixel statistics and anomalies."""

from digit_recognizer.stages.eda import command

if __name__ == "__main__":
    command()
