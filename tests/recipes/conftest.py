import os
import subprocess

import pytest
from recipes.miniatures import copy_recipes


@pytest.fixture(scope="session")
def checkout(tmp_path_factory):
    """A copy of the recipes, under a path that contains a space."""
    return copy_recipes(tmp_path_factory.mktemp("a checkout"))


@pytest.fixture(scope="session")
def run_recipe(checkout):
    """Run a recipe from another directory, in the tests' environment. `name` may be the path of a copy."""

    def run(name, *arguments, cwd=checkout, status=0, **variables):
        command = [checkout / "recipes" / name / "run.sh", *map(str, arguments)]
        process = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)
        assert process.returncode == status and "Traceback" not in process.stderr, process.stdout + process.stderr
        return process

    return run
