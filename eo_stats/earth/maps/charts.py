"""Drawing the kind of chart that is asked for."""

from matplotlib.figure import Figure

from eo_stats.core.store import Store
from eo_stats.earth.maps.choropleth import draw_choropleth
from eo_stats.earth.maps.extracts import map_presentation
from eo_stats.pipeline.product import Product
from eo_stats.publication.press_charts.flows import draw_flows
from eo_stats.publication.press_charts.page import chart_style
from eo_stats.publication.press_charts.request import ChartRequest
from eo_stats.publication.press_charts.series import draw_series
from eo_stats.publication.vintages import Vintages


def draw_chart(store: Store, product: Product, request: ChartRequest) -> Figure:
    """Return a chart of a product's public table, in a workspace's store or in that of a sum of territories."""
    vintages = Vintages(store, product.key)
    with chart_style():
        if request.kind == "series":
            return draw_series(vintages, product.presentation, request)
        if request.kind == "flows":
            return draw_flows(vintages, request)
        return draw_choropleth(vintages.get(request.period, request.vintage), map_presentation(product), request)
