"""Keeps users' names plain text, wherever they are written."""

import unicodedata


def printable(text: str) -> str:
    """Spells out line breaks and control characters, which would break a row or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
