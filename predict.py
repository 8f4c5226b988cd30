"""Writes a submission from any finished run, or labels the pictures named."""

from digit_recognizer.cli import predict

if __name__ == "__main__":
    predict()
