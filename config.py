"""Says which device will train and why, and checks the CUDA build."""

from digit_recognizer.stages.config import command

if __name__ == "__main__":
    command()
