import sys

from xdsl_streamhal.cli import main

sys.exit(main())
