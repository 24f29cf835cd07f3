"""The preset for Playwright's own server. The sandbox decides which pages it can reach."""

from typing import Any

from inhouse.hardware import programs
from inhouse.hardware.errors import Problem

NAME = "browser"
PACKAGE = "@playwright/mcp@0.0.86"
BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
OPTIONS = (
    "--headless",
    "--isolated",
    "--image-responses=omit",
    "--codegen=none",
    "--no-webmcp",
    "--no-sandbox",  # Chromium's own cannot be set up inside ours.
    "--snapshot-mode=none",  # It would go to a file that the model cannot read. browser_snapshot gives it as text.
    "--output-dir=/tmp/browser",
)


def entry() -> dict[str, Any]:
    browser = next(filter(None, map(programs.outside_workspace, BROWSERS)), None)
    if not browser:
        raise Problem("The browser needs Chromium or Chrome, not found on PATH.", "Install your system's chromium.")
    return {"command": "npx", "args": ["-y", PACKAGE, f"--executable-path={browser}", *OPTIONS]}
