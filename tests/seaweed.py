"""A race in the start of SeaweedFS 4.12 to 4.20, which keeps a core busy for as long as the server runs."""

import re
import time


def is_spinning(log):
    """Tell whether a client reconnected before the master closed its first stream. Only a restart mends that."""
    time.sleep(0.5)
    last = {client: sign for sign, client in re.findall(r":\d+ ([+-]) client (\.(?:s3|filer))@", log.read_text())}
    return "-" in last.values()
