"""Whether downloads are allowed."""

import os


def is_offline() -> bool:
    return os.environ.get("TEXPIPE_OFFLINE", "0").lower() not in ("", "0", "false", "no")
