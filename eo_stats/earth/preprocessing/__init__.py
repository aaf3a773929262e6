"""From scenes to cloud-free images on the tile grid."""
