"""Sample designs and estimators: tables in, tables out."""
