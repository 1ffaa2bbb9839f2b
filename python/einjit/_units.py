"""Numbers as people read them."""


def format_count(count: float) -> str:
    for exponent, unit in enumerate(("", "k", "M", "G", "T", "P")):
        if count < 999.5 * 1000**exponent:
            return f"{count / 1000**exponent:.3g}{unit}"
    return f"{count:.2e}"


def format_seconds(seconds: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"
