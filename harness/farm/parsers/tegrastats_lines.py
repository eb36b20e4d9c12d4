"""Restoring tegrastats lines that a terminal, an editor or a mail client wrapped."""

import re

_NAME = re.compile(
    r"(?:I?RAM|SWAP|CPU|GPU|EMC|GR3D|NV|VIC|OFA|PVA|APE|MTS|SE|SOC|CV|SYS|NC|VDD|VIN|POM)[A-Z\d_]*"
)
_VALUE = re.compile(
    r"\d+(?:mW|[kM]B)?(?:/\d+(?:mW|[kM]B)?)*|\d*%?(?:@(?:\d+|\[[\d,]+]))?|off|\[.*]"
)
_TEMPERATURE = re.compile(r"[A-Za-z]\w*@-?[\d.]+C(?:/-?[\d.]+C)*")
# Memory details, MTS loads, and the date and time that start a sample.
_OTHER = re.compile(r"\S*\((?:lfb|cached)|\S+B\)|[fb]g|\d+-\d+-\d+|\d+:\d+:\d+")
_SAMPLE_START = re.compile(r"(?:\d+-\d+-\d+ \d+:\d+:\d+ )?RAM \d+/\d+MB")


def join_wrapped_lines(text: str) -> str:
    """Append to a sample each following line that consists of tegrastats fields."""
    lines: list[list[str]] = []
    is_in_sample = False
    for line in text.splitlines():
        if not (tokens := line.strip(" \t>|\\`").split()):
            continue
        if is_in_sample and not _SAMPLE_START.match(" ".join(tokens)):
            joined = _join_tokens(lines[-1][-1], tokens)
            # The last token may continue on the next line.
            if all(map(_is_field, joined[:-1])):
                lines[-1][-1:] = joined
                continue
        lines.append(tokens)
        is_in_sample = "RAM" in tokens
    return "\n".join(map(" ".join, lines)) + "\n"


def _is_field(token: str) -> bool:
    return any(pattern.fullmatch(token) for pattern in (_NAME, _VALUE, _TEMPERATURE, _OTHER))


def _join_tokens(previous: str, tokens: list[str]) -> list[str]:
    """A terminal wraps inside a token, and an editor between tokens."""
    merged = previous + tokens[0]
    # "off" followed by "cpu@40C" would also read as one temperature.
    if previous == "off" or (_is_field(previous) and not _is_field(merged)):
        return [previous, *tokens]
    return [merged, *tokens[1:]]
