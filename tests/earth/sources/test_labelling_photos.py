import shapely

from eo_stats.core.periods import Month
from eo_stats.core.workspace import Workspace
from eo_stats.earth.views.reference_imagery import ReferenceImagery
from tests.earth.sources.test_ign import GROUND, home, ign  # noqa: F401


def test_the_wms_is_not_told_where_a_sampled_point_is(home, server):  # noqa: F811
    evidence = ReferenceImagery(Workspace.open(home), "orchards", Month(2023, 9))
    west, south = (300 * (value // 300) for value in GROUND.centroid.coords[0])
    asked = []
    for east, north in ((2, 297), (141, 60)):
        del server.requests[:]
        view = shapely.Point(west + east, south + north).buffer(40).bounds
        box, photo, _ = evidence.photo(view, "EPSG:2154")
        assert box.shape == (400, 400)
        assert (photo[1] == 120).all()
        asked.append({request.query["BBOX"] for request in server.requests if "LAYERS" in request.query})
    assert asked[0]
    assert asked[0] == asked[1]
