"""`python -m tollrun` is the `tollrun` command, for an installation whose scripts are not on the path."""

import os
import sys

from ._binary import find

os.execv(find(), ["tollrun", *sys.argv[1:]])
