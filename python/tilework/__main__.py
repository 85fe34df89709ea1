"""`python -m tilework` is the `tilework` command."""

import sys

from tilework._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
