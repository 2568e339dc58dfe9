"""Takes docs/page.png: the chat page, as a real model answers.

Usage: scripts/setup full && scripts/run --version && .venv/bin/python scripts/screenshot.py
"""

import re
import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

ROOT = Path(__file__).resolve().parents[1]
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
QUESTION = "Write a Python function that checks whether a word is a palindrome."
EARLIER = ("Why is the sky blue?", "Three tips for sleeping better", "Plan a weekend in Lisbon")
SEED = 1


def ask(page: Page, question: str) -> None:
    page.get_by_label("Message").fill(question)
    page.keyboard.press("Enter")
    page.get_by_text("first after").wait_for(timeout=600_000)


def take(url: str) -> None:
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": 1360, "height": 780})
        page.goto(url)
        page.get_by_label("Max tokens").fill("1")
        for question in EARLIER:
            ask(page, question)
            page.get_by_label("New chat").click()
        page.get_by_label("Max tokens").clear()
        page.get_by_role("radio", name="2").check()
        page.get_by_label("Temperature").fill("0.5")
        page.get_by_label("Seed").fill(str(SEED))
        ask(page, QUESTION)
        page.wait_for_timeout(500)
        page.locator(".question").evaluate("question => question.scrollIntoView(false)")
        page.screenshot(path=ROOT / "docs" / "page.png")


def main() -> None:
    command = [str(ROOT / "build" / "plait"), "serve", MODEL, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            for line in server.stderr or []:
                print(line, end="")
                if found := re.search(r"chat page at (\S+)", line):
                    return take(found[1])
            raise SystemExit("The server did not start.")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
