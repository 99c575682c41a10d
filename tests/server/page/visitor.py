"""Someone who uses the page by the words on it."""

import json
import shlex
from base64 import b64decode
from io import BytesIO
from urllib.parse import urlsplit

import numpy as np
from PIL import Image
from playwright.sync_api import expect

TOKEN = "the-page-s-test-token"
PREFIX = "/tools/xpool"


def pixels(data_url):
    return np.array(Image.open(BytesIO(b64decode(data_url.partition(",")[2]))))


class Visitor:
    """It notes script errors, breaches of the page's policy, and requests outside the prefix."""

    def __init__(self, page, service):
        self.page, self.service, self.complaints = page, service, []
        self.url = f"http://{urlsplit(service.url).netloc}{PREFIX}/"
        page.on("pageerror", lambda error: self.complaints.append(error.stack))
        page.on("console", self._check_message)
        page.on("request", self._check_request)
        page.goto(self.url)
        self.plan = page.get_by_role("region", name="Plan")
        self.status = page.get_by_role("region", name="Status")
        self.pictures = page.get_by_role("region", name="Pictures")

    def sign_in(self, token=TOKEN):
        self.field("Token").fill(token)
        self.press("Sign in")

    def field(self, label):
        return self.page.get_by_label(label, exact=True).filter(visible=True)

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def unfold(self, *titles):
        for title in titles:
            self.page.locator("summary", has_text=title).filter(visible=True).click()

    def choose(self, source):
        self.field("Source").fill(source)
        self.field("Source").press("Enter")

    def set(self, **labels):
        for label, value in labels.items():
            field = self.field(label.replace("_", " "))
            is_menu = field.evaluate("element => element.tagName") == "SELECT"
            field.select_option(value) if is_menu else field.fill(value)

    def error_of(self, label):
        expect(field := self.field(label)).to_have_attribute("aria-invalid", "true")
        return self.page.locator(f"#{field.get_attribute('aria-describedby').split()[0]}")

    def sent(self):
        """The inputs in the plan's curl command."""
        return json.loads(shlex.split(self.plan.locator("pre").text_content())[-1])["inputs"]

    def run(self, until="Finished"):
        """The job's document, once the page shows that status."""
        expect(self.plan).to_contain_text("Blocks")
        self.press("Run job")
        expect(self.status.get_by_role("status")).to_have_text(until)
        return self.service.job(self.page.url.rpartition("/")[2])

    def visit(self, job_id):
        self.page.get_by_role("heading", name="Jobs").wait_for()
        self.page.goto(f"{self.url}#job/{job_id}")

    def picture(self, name):
        return pixels(self.pictures.get_by_alt_text(name, exact=True).get_attribute("src"))

    def download(self, folder):
        with self.page.expect_download() as started:
            self.page.get_by_role("link", name="Download", exact=True).click()
        started.value.save_as(path := folder / started.value.suggested_filename)
        return path

    def _check_message(self, message):
        # A refusal is logged as a resource that failed to load.
        if message.type == "error" and "Failed to load resource" not in message.text:
            self.complaints.append(message.text)

    def _check_request(self, request):
        if not request.url.startswith((self.url, "data:")):
            self.complaints.append(request.url)
