"""Build the package from the fields of settings.ini, which nbdev reads too."""

from configparser import ConfigParser
from pathlib import Path

from setuptools import find_packages, setup

parser = ConfigParser()
parser.read("settings.ini", encoding="utf-8")
settings = parser["DEFAULT"]
names = ("import", "dinov2", "slurm", "onnx", "minari", "tensorboard")
extras = {name: settings[f"{name}_requirements"].split() for name in names}
extras["dev"] = sum(extras.values(), settings["dev_requirements"].split())
extras["pusht"] = settings["pusht_requirements"].split()  # for one study, and for no test

setup(
    name=settings["lib_name"],
    version=settings["version"],
    description=settings["description"],
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    author=settings["author"],
    license="MIT",
    python_requires=f">={settings['min_python']}",
    packages=find_packages(include=["clear_nb*"]),
    package_data={"clear_nb": ["py.typed", "*.json", "*/*.safetensors"]},
    install_requires=settings["requirements"].split(),
    extras_require=extras,
    entry_points={"console_scripts": settings["console_scripts"].split()},
)
