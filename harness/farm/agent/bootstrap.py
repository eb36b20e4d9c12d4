"""Passed to `python -c`. Loads the agent's modules from one line of standard input."""

import sys

if __name__ == "__main__":
    # Files in the current folder must not shadow the standard library.
    sys.path[:] = filter(None, sys.path)
    import json
    import types

    if sys.hexversion < 0x03060000:
        sys.exit("Python 3.6 or newer is needed")
    sources, link_timeout_s = json.loads(sys.stdin.buffer.readline().decode())
    for name, source in sources:
        module = sys.modules[name] = types.ModuleType(name)
        module.__package__ = "agent"
        exec(compile(source, name, "exec"), module.__dict__)
    sys.modules["agent.main"].main(link_timeout_s)
