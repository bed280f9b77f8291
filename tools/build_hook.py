"""Adds to the package what `stack init` and `stack upgrade` make a deployment from."""

import runpy
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProjectFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # That runs from the checkout.
            return
        root = Path(self.root)
        product = runpy.run_path(str(root / "src/stackctl/product.py"))
        folder = f"{product['IN_THE_WHEEL']}/" if self.target_name == "wheel" else ""
        for name in product["listing"](root, product["PARTS"]):
            build_data["force_include"][str(root / name)] = folder + name
