"""Sizes as people read them."""


def format_bytes(count: float) -> str:
    """For example `1.5 GB`, in powers of 1,000."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} PB"


def format_count(count: float) -> str:
    """For example `12,345`, or `1.2e+15` where the digits would not help."""
    return f"{count:,.0f}" if count < 1e12 else f"{count:.1e}"
