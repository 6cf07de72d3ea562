"""`python -m perfmodel`."""

from perfmodel.cli import main

if __name__ == "__main__":
    main(prog_name="perfmodel")
