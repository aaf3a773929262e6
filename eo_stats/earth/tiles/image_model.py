"""A model of images in the store."""

from functools import cached_property

from eo_stats.earth.models.image_card import ImageCard
from eo_stats.pipeline.stored_model import StoredModel


class ImageModel(StoredModel):
    """A stored model whose card describes images."""

    @cached_property
    def card(self) -> ImageCard:
        """Its description."""
        card = super().card
        assert isinstance(card, ImageCard)
        return card
