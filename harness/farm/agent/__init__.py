"""The code that runs on a device, sent over the link at each connection and never installed.

It needs Python 3.6 and its standard library. It holds the lease, moves files, runs commands and
cleans up. What to run, and what the output means, is decided on the workstation.
"""
