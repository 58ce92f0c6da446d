"""`python -m fedmarket.sim` is the `fedmarket` command."""

from .cli.arguments import main

if __name__ == "__main__":
    main()
