"""What the pictures of reports share."""

import io

from matplotlib.figure import Figure

INK = "#1d2730"


def as_png(figure: Figure) -> bytes:
    """Return a figure as a PNG."""
    buffer = io.BytesIO()
    figure.savefig(
        buffer,
        format="png",
        dpi=140,
        bbox_inches="tight",
        metadata={"Software": None},
        pil_kwargs={"compress_level": 3},
    )
    return buffer.getvalue()
