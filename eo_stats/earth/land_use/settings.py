"""The table `[land_use]` of the settings."""

from pydantic import Field

from eo_stats.core.settings import CodeList, Location, Period, Share, TextList
from eo_stats.earth.settings import ImagerySettings, Layer, TrainingLabels, ZonedSampleSettings


class PointSampleSettings(ZonedSampleSettings):
    """The design of the sample of points."""

    grid: int | None = Field(default=None, ge=1)
    change_since: Period | None = None


class LandUseSettings(ImagerySettings):
    """Areas by class."""

    bands: TextList = Field(default=["blue", "green", "red", "nir08", "swir16", "swir22"], min_length=1)
    resolution: float = Field(default=10, gt=0)
    model: str = "land-cover"
    fill_months: int = Field(default=11, ge=0, le=11)
    dates_per_month: int = Field(default=3, ge=1, le=31)
    min_month_coverage: Share = 0
    nomenclature: CodeList = "teruti13"
    uses: CodeList | None = None
    population: Location | None = None
    sample: PointSampleSettings = PointSampleSettings()
    max_map_change: Share = 0.1
    declared: TrainingLabels | None = None
    alert_points: int = Field(default=24, ge=4, le=100_000)
    confirm_changes: bool = True
    self_training: bool = True
    series: bool | None = None
    smoothing: int = Field(default=0, ge=0, le=32)
    parcels: Layer | None = None
    maps: dict[str, TrainingLabels] = Field(default_factory=dict)

    @property
    def code_lists(self) -> list[str]:
        """The classes of cover, and those of use if there are some."""
        return [self.nomenclature, *filter(None, [self.uses])]

    @property
    def tables(self) -> list[str]:
        """The code lists and the population."""
        return [*self.code_lists, *filter(None, [self.population])]

    @property
    def takes_series(self) -> bool:
        """By default, only if the model to train is the temporal one."""
        temporal = self.training is not None and (self.training.architecture or "").lower() == "temporal"
        return temporal if self.series is None else self.series

    @property
    def averages_months(self) -> bool:
        """Unless the model takes a series, or each month stands alone."""
        return self.fill_months > 0 and not self.takes_series

    @property
    def self_trains(self) -> bool:
        """If it is asked for, and there are several months to agree with each other."""
        return self.self_training and self.averages_months
