"""Keeps users' names plain text, wherever they are written."""

import re
import unicodedata

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # At the start of a row, these two would be read as options of the line break before them.
    "[": "{[}",
    "*": "{*}",
}


def printable(text: str) -> str:
    """Spells out line breaks and control characters, which would break a row or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text
    )


def for_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~#!]", r"\\\g<0>", text)


def for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(str.maketrans(_LATEX)))


def for_spreadsheet(text: str) -> str:
    is_formula = re.match(r"\s*[-+=@]|[\t\r]", text) and not re.fullmatch(r"-[\d.]+", text)
    return f"'{text}" if is_formula else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
