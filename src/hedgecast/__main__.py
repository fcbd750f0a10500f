"""`python -m hedgecast`."""

from hedgecast.cli import main

if __name__ == "__main__":
    main()
