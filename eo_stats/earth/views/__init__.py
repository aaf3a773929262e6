"""Maps and pictures of published results, and what their reports share."""
