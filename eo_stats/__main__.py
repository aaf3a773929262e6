"""`python -m eo_stats` is the `eo-stats` command."""

from eo_stats.cli import main

main()
