"""What the models of images share."""
