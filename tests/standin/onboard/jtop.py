"""The part of jtop's client that reports power.

Source: jtop/jtop.py of jetson_stats. In 4.3.1 `ok()` waits three intervals for an update and then
stays false; the service cannot meet that below 0.5 s, which later releases enforce as a minimum.
"""

import time

from state import State

BOARD = State()
KIND = BOARD.config["jtop"]
if not KIND:
    raise ImportError("No module named 'jtop'")


class jtop:
    def __init__(self, interval=1.0):
        # Another client may have started the service at a longer interval.
        self._interval_s = (1 if KIND == "slow" else interval) / BOARD.config["speed"]
        self._is_running = interval >= 0.5

    def __enter__(self):
        if KIND == "inactive":
            raise RuntimeError("The jtop.service is not active.")
        return self

    def __exit__(self, *_):
        pass

    def ok(self):
        time.sleep(self._interval_s)
        return self._is_running

    @property
    def power(self):
        total = int(BOARD.read("/power_mw"))
        if KIND == "old":
            return {"cur": total, "avg": 1}, {"SOC": {"cur": 1200, "avg": 1}}
        rails = {"VDD_SOC": {"power": 1200, "avg": 1, "online": True}}
        return {"rail": rails, "tot": {"power": total, "avg": 1, "name": "VDD_IN"}}
