"""`device selftest`: checks that a device measures correctly, and archives its tools' output."""
