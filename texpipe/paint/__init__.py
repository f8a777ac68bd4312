"""`texpipe paint`: the local server and its page."""
