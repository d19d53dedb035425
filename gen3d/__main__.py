"""`python -m gen3d`."""

import sys

from gen3d.cli import main

if __name__ == "__main__":
    sys.exit(main())
