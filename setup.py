"""What pyproject.toml cannot say: the packages are those that are found, and `diarkit.kit`.

That is the checkout itself, as far as `package-data` lists it: what `diarkit recipe` lays out, and the manual.
"""

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

KIT = "diarkit.kit"


class Build(build_py):
    def find_package_modules(self, package: str, package_dir: str) -> list[tuple[str, str, str]]:
        """Scripts that lie about in the checkout are not ours to ship."""
        return [] if package == KIT else super().find_package_modules(package, package_dir)


setup(packages=[*find_packages(include=["diarkit*"]), KIT], package_dir={KIT: "."}, cmdclass={"build_py": Build})
