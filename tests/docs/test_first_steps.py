"""The pages that take a new user from installing to a faster kernel print what they show."""

import os

import pytest

from tests.cli import warm_environment
from tests.docs.pages import follow

pytestmark = pytest.mark.slow


def test_the_install_page(tmp_path):
    follow("docs/install.md", tmp_path)


def test_the_tutorial_from_an_installed_wheel(tmp_path, installed):
    path = f"{installed / 'bin'}{os.pathsep}{os.environ['PATH']}"
    follow("docs/tutorial.md", tmp_path, warm_environment(PATH=path, PYTHONPATH=installed))


def test_the_guides_that_write_debug_and_speed_up_a_kernel(tmp_path):
    follow("docs/guides/kernels.md", tmp_path)
    follow("docs/guides/estimate.md", tmp_path)  # It continues with the kernel from the first guide.
