"""The stages that the products of imagery share: from a territory to tiles of imagery and maps."""
