"""What a user does on the page."""

from playwright.sync_api import expect


def say(page, task):
    expect(page.get_by_role("button", name="Send")).to_be_visible()
    page.get_by_label("Task", exact=True).fill(task)
    page.keyboard.press("Enter")


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def visit(page, name):
    page.get_by_role("link", name=name, exact=True).click()
