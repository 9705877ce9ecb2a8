import sys

from hdsdr.cli import main

sys.exit(main())
