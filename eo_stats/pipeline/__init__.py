"""What a product is, and what all share: runs, models, samples, comparisons and publishing."""
