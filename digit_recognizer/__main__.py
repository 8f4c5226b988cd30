from .cli import digits

if __name__ == "__main__":
    digits(prog_name="digits")
