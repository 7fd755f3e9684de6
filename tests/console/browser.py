"""A headless Firefox that can reach nothing but loopback."""

import contextlib
import os

from selenium import webdriver
from selenium.webdriver.common.by import By

from bridge.local.stack import free_port
from tests.support.stack import conda_program
from tests.support.waiting import wait_for

_PACKAGES = (
    "firefox=157.0",
    "geckodriver=0.37.1",
    "gtk3",
    "alsa-lib",
    "font-ttf-dejavu-sans-mono",
    "font-ttf-ubuntu",
)


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, address):
        self.driver.get(f"http://{address}/")

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """In one step, since the page replaces what changes."""
        script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.innerText)"
        return self.driver.execute_script(script, selector)

    def wait_for(self, selector, text):
        wait_for(
            lambda: any(text in one for one in self.texts(selector)),
            lambda: f"{text!r} in {selector} of:\n{self.texts('body')[0]}",
            pause=0.2,
        )

    def value(self, expression):
        return self.driver.execute_script(f"return {expression}")


@contextlib.contextmanager
def firefox():
    programs = conda_program("firefox", *_PACKAGES).parent
    options = webdriver.FirefoxOptions()
    options.binary_location = str(programs / "FirefoxApp" / "firefox")
    options.add_argument("-headless")
    # Loopback is exempt from a proxy, and nothing listens at this one.
    nowhere = free_port()
    options.set_preference("network.proxy.type", 1)
    options.set_preference("network.proxy.failover_direct", False)
    options.set_preference("network.proxy.allow_bypass", False)
    for scheme in ("http", "ssl"):
        options.set_preference(f"network.proxy.{scheme}", "127.0.0.1")
        options.set_preference(f"network.proxy.{scheme}_port", nowhere)
    service = webdriver.FirefoxService(
        str(programs / "geckodriver"), env=os.environ | {"LD_LIBRARY_PATH": str(programs.parent / "lib")}
    )
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1280, 1000)
        yield Page(driver)
