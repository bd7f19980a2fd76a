"""The chat page, in Chromium, against the real server."""
