"""`python -m partwise` is the `partwise` command."""

from partwise._cli.main import main

if __name__ == "__main__":
    main()
