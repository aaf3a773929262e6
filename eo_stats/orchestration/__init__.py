"""What the DAG files share, and the running of a DAG from a command."""
