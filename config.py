"""Says which device will train and why, and checks the CUDA build."""

from digit_recognizer.cli import config

if __name__ == "__main__":
    config()
