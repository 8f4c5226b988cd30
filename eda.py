"""Explores the data: balance, pixel statistics and anomalies."""

from digit_recognizer.cli import eda

if __name__ == "__main__":
    eda()
