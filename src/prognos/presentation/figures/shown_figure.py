"""A figure that a notebook can show."""

from io import BytesIO

from matplotlib.figure import Figure


class ShownFigure(Figure):
    """Jupyter shows a plain `Figure` only once pyplot has started, which prognos never does."""

    def _repr_png_(self) -> bytes:
        picture = BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()
