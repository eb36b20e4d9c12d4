"""Prints the power readings of the jtop that the board's owner installed, one to a line."""

import importlib
import sys

if __name__ == "__main__":
    try:
        with importlib.import_module("jtop").jtop(interval=float(sys.argv[1])) as board:
            while board.ok():
                print(board.power, flush=True)
    except Exception as error:
        # One line, because the caller reads only the first few.
        sys.exit(" ".join(str(error).split()))
