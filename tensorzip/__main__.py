"""`python -m tensorzip` is the tensorzip command."""

from tensorzip.cli import main

if __name__ == "__main__":
    main(prog_name="tensorzip")
