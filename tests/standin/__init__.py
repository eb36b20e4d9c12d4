"""Devices for tests, each behind a real sshd on loopback.

    with Lab(tmp_path) as lab:
        lab.jetson("nx1", tensorrt="8.5")  # a stand-in board, listed in lab.farm_file
        lab.machine("server")  # this machine with ONNX Runtime

A stand-in's figures come from a formula in `onboard/trtexec.py` and say nothing of any Jetson.
"""

from tests.standin.board import StandInJetson
from tests.standin.lab import Lab, wait_until
from tests.standin.sshd import Sshd

__all__ = ["Lab", "Sshd", "StandInJetson", "wait_until"]
