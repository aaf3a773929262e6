"""Users' images as they were delivered: single files, one file a band, and the providers' products and archives."""
