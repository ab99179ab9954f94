"""`python -m evalmill` runs the program, for when its folder is not on PATH."""

import os
import sys

from evalmill._program import environment, executable

program = executable()
os.execve(program, [program, *sys.argv[1:]], environment())
